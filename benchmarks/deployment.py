"""Measure exported graphs and the start of a prediction."""

import functools
import runpy
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import suites
from recording import ROOT, figure, publish, seconds, table, taking_turns
from svmtree import TableClassifier, export_onnx, save

PAGE = "deploying.md"
NAMES = [
    "penguins_raw",
    "large/adult",
    "banking77",
    "short/massive-ja",
    "coding/naics",
]


def load(name):
    if name == "penguins_raw":
        rows = pd.read_csv(suites.FOLDER / "wild/penguins_raw.csv")
        X, y = rows.drop(columns="Species"), rows["Species"]
        return X[::2], y[::2], X[1::2]
    if name.startswith("large/"):
        return (data := suites.raw_table(name)).X, data.y, data.X_test[:1000]
    data = suites.texts(name)
    return pd.DataFrame({"text": data.X}), data.y, pd.DataFrame({"text": data.X_test[:1000]})


def exported(name, folder):
    X, y, new = load(name)
    save(model := TableClassifier().fit(X, y), folder / "model")
    took, found = seconds(lambda: export_onnx(model, folder / "onnx")), []
    columns = new.astype(object).where(new.notna(), None).to_dict("list")
    predict = runpy.run_path(str(ROOT / "examples/onnx_alone.py"))["predict"]
    running = seconds(lambda: found.extend(predict(folder / "onnx", columns)))
    difference = np.abs(found[1] - model.predict_proba(new)).max()
    ratio = (folder / "onnx").stat().st_size / (folder / "model").stat().st_size
    agreement = f"{100 * np.mean(found[0] == model.predict(new)):.1f}"
    return [
        name.split("/")[-1],
        agreement,
        f"{difference:.0e}",
        figure(took),
        f"{ratio:.1f}x",
        figure(1e3 * running / len(new)),
    ]


def start_up(folder):
    data = suites.raw_table("business/maternal-health")
    save(TableClassifier().fit(data.X, data.y), folder / "model")
    joblib.dump(make_pipeline(StandardScaler(), SVC()).fit(data.X, data.y), folder / "joblib")
    data.X_test[:1].to_csv(folder / "row.csv", index=False)
    script = (
        "import joblib, pandas; print(joblib.load('joblib').predict(pandas.read_csv('row.csv')))"
    )
    commands = {
        "`svmtree predict`": ["-m", "svmtree", "predict", "model", "row.csv"],
        "the script": ["-c", script],
    }
    runs = {
        k: functools.partial(subprocess.check_output, [sys.executable, *c], cwd=folder)
        for k, c in commands.items()
    }
    return table(
        ["one row by", "seconds"], [[k, figure(v)] for k, v in taking_turns(runs, 5).items()]
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        publish(PAGE, "start_up", start_up(Path(scratch)))
        header = [
            "set",
            "same labels %",
            "largest difference",
            "export s",
            "size to the model's",
            "ms a row",
        ]
        publish(PAGE, "exports", table(header, [exported(name, Path(scratch)) for name in NAMES]))
