"""The peers that `outside.py` runs. Each reads a folder of inputs, and prints JSON."""

import json
import sys
import time
import timeit
from pathlib import Path

import numpy as np
import scipy.sparse as sp


def fasttext(folder):
    """Tuned for 60 s on a fifth of the training rows, and then trained on all of them."""
    import fasttext

    files = {name: str(folder / name) for name in ("fit", "validation", "train", "test")}
    start = time.perf_counter()
    tuned = fasttext.train_supervised(
        files["fit"],
        autotuneValidationFile=files["validation"],
        autotuneDuration=60,
        thread=2,
        verbose=0,
    ).f.getArgs()
    names = ("lr", "dim", "epoch", "wordNgrams", "minn", "maxn", "bucket", "minCount")
    settings = {name: getattr(tuned, name) for name in names}
    model = fasttext.train_supervised(
        files["train"], loss=tuned.loss.name, thread=2, verbose=0, **settings
    )
    fit = time.perf_counter() - start
    n_rows, share, _ = model.test(files["test"])
    text = (folder / "test").read_text("utf-8").splitlines()[0].partition(" ")[2]
    return {
        "fit": fit,
        "one": min(timeit.repeat(lambda: model.predict(text), number=1000, repeat=3)) / 1000,
        "accuracy": 100 * share * n_rows / len((folder / "test").read_bytes().splitlines()),
    }


def _read(folder):
    return [
        sp.csr_matrix(sp.load_npz(folder / "X.npz")),
        np.load(folder / "y.npy"),
        sp.csr_matrix(sp.load_npz(folder / "X_test.npz")),
        np.load(folder / "y_test.npy"),
    ]


def _measure(fit, predict, predict_one, rows, y_test):
    start = time.perf_counter()
    model = fit()
    fitted = time.perf_counter()
    found = predict(model)
    predicted = time.perf_counter()
    for row in rows:
        predict_one(model, row)
    times = {
        "fit": fitted - start,
        "predict": predicted - fitted,
        "one row": (time.perf_counter() - predicted) / len(rows),
    }
    return times | {"accuracy": 100 * np.mean(np.array(found) == y_test)}


def omikuji(folder, threads):
    """It trains from a file of its own format, whose writing is not timed."""
    import omikuji

    (X, y, X_test, y_test), path = _read(folder), folder / "train.txt"
    lines = (
        f"{c} " + " ".join(map("{}:{}".format, row.indices, row.data))
        for c, row in zip(y, X, strict=True)
    )
    path.write_text("\n".join([f"{len(y)} {X.shape[1]} {y.max() + 1}", *lines, ""]))
    rows = [list(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in X_test]

    def fit():
        model = omikuji.Model.train_on_data(str(path), n_threads=int(threads))
        model.init_prediction_thread_pool(int(threads))
        return model

    def predict_one(model, row):
        return model.predict(row, top_k=1)[0][0]

    return _measure(
        fit,
        lambda model: [predict_one(model, row) for row in rows],
        predict_one,
        rows[:500],
        y_test,
    )


def napkinxc(folder, threads):
    from napkinxc.models import PLT

    X, y, X_test, y_test = _read(folder)

    def fit():
        (model := PLT(str(folder / "model"), threads=int(threads))).fit(
            X, [[c] for c in y.tolist()]
        )
        model.load()
        return model

    def predict(model, rows=X_test):
        return [found[0] for found in model.predict(rows, top_k=1)]

    return _measure(fit, predict, predict, list(X_test[:500]), y_test)


if __name__ == "__main__":
    print("\n" + json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])))
