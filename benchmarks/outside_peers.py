"""The peers that `outside.py` runs. Each reads a folder of inputs, and prints JSON."""

import json
import sys
from pathlib import Path


def fasttext(folder):
    """Tuned for 60 s on a fifth of the training rows, and then trained on all of them."""
    import fasttext

    files = {name: str(folder / name) for name in ("fit", "validation", "train", "test")}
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
    n_rows, share, _ = model.test(files["test"])
    return {"accuracy": 100 * share * n_rows / len((folder / "test").read_bytes().splitlines())}


if __name__ == "__main__":
    print("\n" + json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])))
