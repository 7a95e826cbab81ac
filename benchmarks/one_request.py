"""Measure single requests and small batches, beside CatBoost and fastText, on one thread."""

import argparse
import itertools
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
from threadpoolctl import threadpool_limits

import boosters
import suites
from recording import Results, figure, publish, seconds, table
from svmtree import TableClassifier, save

PAGE = "deploying.md"
TABLES = ["business/telco-churn", "tables/bank", "large/adult"]
TEXTS = ["banking77", "clinc150", "coding/naics"]
SIZES = [1, 2, 10, 100, 10_000]
FIRST_ANSWER = """
import pickle, sys, time, svmtree
model, row = svmtree.Predictor.load(sys.argv[1]), pickle.load(sys.stdin.buffer)
start = time.process_time()
model.predict(row)
print(time.process_time() - start)
"""


def time_calls(actions, n_calls=300):
    """Each action's median in µs. An action is a function, and inputs that it takes in turn."""
    times = {name: [] for name in actions}
    for _ in range(5):  # The actions take turns, so that a slow spell hits all alike.
        for name, (function, inputs) in actions.items():
            for each in itertools.islice(itertools.cycle(inputs), n_calls):
                times[name].append(seconds(lambda f=function, each=each: f(each)))
    return {name: 1e6 * statistics.median(own) for name, own in times.items()}


def time_sizes(predictor, rows):
    found = []
    for size in SIZES:
        stream = itertools.cycle(rows)  # Rows that came again at once would be in the cache.
        batches = [list(itertools.islice(stream, size)) for _ in range(1 + 1000 // size)]
        found.append(time_calls({0: (predictor.predict, batches)}, len(batches))[0] / size)
    return found


def time_first_answer(model, row):
    with tempfile.TemporaryDirectory() as folder:
        save(model, path := Path(folder) / "model")
        command = [sys.executable, "-c", FIRST_ANSWER, path]
        own = os.environ | {"NUMBA_CACHE_DIR": folder}
        return [
            float(subprocess.check_output(command, input=pickle.dumps(row), env=own)) for _ in "ab"
        ]


def measure_table(name):
    data = suites.raw_table(name)
    model = TableClassifier(n_jobs=1).fit(data.X, data.y)
    ours = model.predictor_
    peer = boosters.CatBoost().fit(data.X, data.y)
    records = data.X_test.to_dict("records")
    encoded = peer.encode(data.X_test[:300])
    found = time_calls(
        {
            "ours": (ours.predict, records),
            "estimator": (model.predict, records),
            "selective": (ours.predict_selective, records),
            "pandas": (ours.predict, [data.X_test[k : k + 1] for k in range(50)]),
            "polars": (ours.predict, [pl.DataFrame([each]) for each in records[:50]]),
            "peer": (peer.model.predict, encoded.astype(object).to_numpy().tolist()),
            "peer's frame": (peer.model.predict, [encoded[k : k + 1] for k in range(50)]),
        }
    )
    return found | {
        "sizes": time_sizes(ours, records),
        "first": time_first_answer(model, records[0]),
    }


def measure_text(name):
    import fasttext

    data = suites.texts(name)
    model = TableClassifier(n_jobs=1).fit(data.X, data.y)
    ours = model.predictor_
    lines = [" ".join(text.lower().split()) for text in data.X]
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(f"__label__{y} {x}\n" for x, y in zip(lines, data.y, strict=True))
        file.flush()
        peer = fasttext.train_supervised(file.name, wordNgrams=2, thread=1, verbose=0)
    found = time_calls(
        {
            "ours": (ours.predict, data.X_test),
            "estimator": (model.predict, data.X_test),
            "selective": (ours.predict_selective, data.X_test),
            # A list, because fastText's call on a lone text fails under NumPy 2.
            "peer": (peer.predict, [[" ".join(text.lower().split())] for text in data.X_test]),
        }
    )
    first = time_first_answer(model, data.X_test[0])
    return found | {"sizes": time_sizes(ours, data.X_test), "first": first}


def measure_threads(name):
    """Return the requests that two threads answer, over those of one."""
    data = suites.raw_table(name)
    predictor = TableClassifier(n_jobs=1).fit(data.X, data.y).predictor_
    request = data.X_test[:100].to_dict("records")

    def serve(_):
        for _ in range(500):
            predictor.predict(request)

    with ThreadPoolExecutor(2) as pool:
        pairs = [
            [seconds(lambda n=n: list(pool.map(serve, range(n)))) for n in (1, 2)] for _ in range(5)
        ]
    return statistics.median(2 * one / two for one, two in pairs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true", help="keep what earlier runs measured")
    kept = Results("one_request", fresh=not parser.parse_args().resume)
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    gains = [kept.get(f"{name} threads", measure_threads, name) for name in TABLES]
    runs = {name: kept.get(name, measure_table, name) for name in TABLES}
    runs |= {name: kept.get(name, measure_text, name) for name in TEXTS}
    runs = {name.split("/")[-1]: run for name, run in runs.items()}

    def tabulate(header, cells):
        return table(header, [[name, *map(figure, cells(run))] for name, run in runs.items()])

    keys = ["ours", "peer", "estimator", "selective", "pandas", "polars", "peer's frame"]
    header = ["µs", "`Predictor`", "peer", "`TableClassifier`", "`predict_selective`"]
    header += ["pandas row", "polars row", "peer on a pandas row"]
    publish(PAGE, "one_request", tabulate(header, lambda run: map(run.get, keys)))
    publish(
        "README.md",
        "one_request",
        tabulate(
            ["one request, µs", "svmtree", "CatBoost or fastText"],
            lambda run: [run["ours"], run["peer"]],
        ),
    )
    header = ["µs a row", *(f"{size:,}" for size in SIZES)]
    publish(PAGE, "sizes", tabulate(header, lambda run: run["sizes"]))
    header = ["first answer, CPU s", "with an empty cache", "after that"]
    publish(PAGE, "first_answer", tabulate(header, lambda run: run["first"]))
    publish(
        PAGE,
        "threads",
        table(["", *list(runs)[:3]], [["two threads over one", *(f"{g:.2f}x" for g in gains)]]),
    )
