"""Run scikit-learn's SVM examples with `SVC` replaced."""

import argparse
import re
import runpy
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt

from recording import publish, table
from svmtree import SDTClassifier


def outcome(path):
    try:
        with mock.patch("sklearn.svm.SVC", SDTClassifier), mock.patch.object(plt, "show"):
            runpy.run_path(str(path))
    except (AttributeError, ValueError) as error:
        return f"It stops with: {error}"
    finally:
        plt.close("all")
    return "It runs."


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="examples/svm in scikit-learn's source")
    paths = sorted(parser.parse_args().folder.glob("plot_*.py"))
    rows = [
        [f"`{p.stem}`", outcome(p)] for p in paths if re.search(r"\bSVC\(", p.read_text("utf-8"))
    ]
    publish("from-svc.md", "examples", table(["example", "result"], rows, 2))
