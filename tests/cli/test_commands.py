import csv
import importlib
import io
import json
import os
import re
import shlex
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import balanced_accuracy_score, precision_score, recall_score

import svmtree
from samples import birds, blobs, documents
from svmtree._cli import COMMANDS, parser
from svmtree._cli.training_data import PreparedData
from svmtree._io import grid
from svmtree._io.readers import READERS
from svmtree._tables.dates import ORDERS
from svmtree._training.splits.strategies import SPLITS
from svmtree._tuning.representations import list_kernels, list_metrics

QUICK = "--kernel linear --metric uniform -C 10 --cv 2"
BIRDS, NEW = pd.DataFrame(birds()), pd.DataFrame(birds(seed=1))


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def predictions(result):
    return [row["prediction"] for row in rows_of(result.out)]


@pytest.fixture
def trained(shell):
    BIRDS.to_csv("birds.csv", index=False)
    NEW.to_csv("new.csv", index=False)
    return shell(f"train birds.csv -o model {QUICK}")


def numeric_file(name, per_class=30, spread=1.0, labels=None):
    X, y = blobs(4, per_class, spread=spread)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(
        kind=y if labels is None else np.array(labels)[y]
    )
    frame.to_csv(name, index=False)
    return frame


def test_demo(shell):
    assert float(re.search(r"svmtree +([\d.]+)%", shell("demo").out)[1]) > 97


def test_train_tunes_and_says_what_it_understood(shell):
    BIRDS.assign(species=BIRDS["species"].mask(BIRDS.index < 2)).to_csv("birds.csv", index=False)
    told = shell("train birds.csv -o model")
    for line in (
        "Rows +88",
        "Label +'species'",
        "Classes +3",
        "ring +ignored +an identifier",
        "mass +number +8 missing",
        "notes +text",
        "Guessing +3",
        r"Accuracy +(9\d|100)\.",
    ):
        assert re.search(line, told.out)
    assert (
        told.err
        == "svmtree: note: birds.csv: left out 2 rows without a label ('' in column 'species')."
    )


def test_flags_overrule(shell):
    BIRDS.assign(w=1 + BIRDS.index % 2, flock=BIRDS.index // 5).to_csv("birds.csv", index=False)
    shell(
        f"train birds.csv -o model --target 4 --ignore notes,seen "
        f"--categorical wing --text species --weight w --groups flock {QUICK}"
    )
    model = svmtree.load("model")
    assert {name: role for name, role in model.roles_.items() if role != "ignored"} == {
        "wing": "category",
        "mass": "number",
        "species": "text",
    }
    assert list(model.classes_) == ["marsh", "wood", "Åby"]
    assert model.estimator_.best_params_["C"] == 10


def test_the_shell_and_python_agree(shell, trained):
    model, rows = (
        svmtree.load("model"),
        rows_of(
            shell(
                "predict model new.csv --keep ring --probabilities --top 2 --confidence 0.999"
            ).out
        ),
    )
    raw = pd.read_csv("new.csv")
    assert [row["ring"] for row in rows] == raw["ring"].tolist()
    assert [row["prediction"] for row in rows] == model.predict(raw).tolist()
    assert [[row["top1"], row["top2"]] for row in rows] == model.predict_top_k(raw, 2).tolist()
    assert [row["group"].split(" | ") for row in rows] == [
        group.tolist() for group in model.predict_group(raw, 0.999)
    ]
    found = [[float(row[f"probability_{label}"]) for label in model.classes_] for row in rows]
    np.testing.assert_allclose(found, model.predict_proba(raw), rtol=1e-5)


@pytest.mark.parametrize(
    "write",
    [
        lambda: NEW.iloc[:, ::-1].assign(extra=1).to_csv("other", index=False),
        lambda: NEW.drop(columns=["species", "ring"]).to_csv(
            "other", index=False, sep=";", decimal=","
        ),
        lambda: NEW.assign(species="?").to_json("other", orient="records", lines=True),
        lambda: NEW.to_csv("other", index=False, header=False),
        lambda: NEW.drop(columns="species").to_csv("other", index=False, header=False),
        lambda: NEW.to_parquet("other"),
    ],
)
def test_prediction_finds_its_columns(shell, trained, write):
    write()
    assert (
        shell("predict model other --probabilities").out
        == shell("predict model new.csv --probabilities").out
    )


def test_a_row_without_features_keeps_its_place_and_draws_a_note(shell, trained):
    header, *lines = Path("new.csv").read_text().splitlines()
    Path("new.csv").write_text("\n".join([header, ",-,-,,,,", *lines]))
    result = shell("predict model new.csv")
    assert len(predictions(result)) == 91
    assert "1 row without any feature, the first at line 2" in result.err


def test_one_row_and_one_column(shell):
    BIRDS[["notes", "species"]].to_csv("notes.csv", index=False)
    shell(f"train notes.csv -o model {QUICK}")
    Path("new").write_text("notes\na harsh caw, twice\nlow hoot; hollow, too\n")
    assert predictions(shell("predict model new")) == ["crow", "owl"]
    NEW[:1].to_csv("new", index=False)
    assert predictions(shell("predict model new")) == [NEW["species"][0]]


def test_evaluate_matches_scikit_learn(shell):
    frame = numeric_file("data.csv", spread=2.5)
    shell(f"train data.csv -o model {QUICK}")
    frame[20:].to_csv("test.csv", index=False)
    found, y = (
        json.loads(shell("evaluate model test.csv --json").out),
        frame["kind"][20:].astype(str),
    )
    said = predictions(shell("predict model test.csv"))
    assert found["accuracy"] == pytest.approx(np.mean(y == said))
    assert found["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(y, said))
    for name, score in (("precision", precision_score), ("recall", recall_score)):
        assert [each[name] for each in found["classes"]] == pytest.approx(
            score(y, said, average=None)
        )
    worst = found["confusions"][0]
    assert (
        worst["rows"]
        == pd.Series([(a, b) for a, b in zip(y, said, strict=True) if a != b]).value_counts().max()
    )
    assert f"{found['accuracy']:.2%}" in shell("evaluate model test.csv").out


def test_evaluate_counts_what_it_cannot_judge(shell, trained):
    NEW.assign(species=["", "dodo", *NEW["species"][2:]]).to_csv("new.csv", index=False)
    result = shell("evaluate model new.csv --json")
    assert (
        json.loads(result.out)["rows"],
        "1 row without a label" in result.err,
        "'dodo'" in result.err,
    ) == (89, True, True)


def test_labels_come_back_as_typed_but_never_as_commands(shell):
    numeric_file("data.csv", spread=0.1, labels=[" 007 ", "-1.10", "=SUM(A1)", "\x1b[2Jx"])
    outputs = [
        shell(f"train data.csv -o model {QUICK}"),
        *(shell(f"{c} model data.csv") for c in ("predict", "evaluate", "explain")),
    ]
    outputs += [
        shell("show model"),
        shell("show model --dot"),
        shell("explain model data.csv --row 120"),
    ]
    assert all("\x1b" not in each.out + each.err for each in outputs)
    assert predictions(outputs[1])[::30] == ["007", "-1.10", "'=SUM(A1)", r"\x1b[2Jx"]
    assert predictions(shell("predict model data.csv --verbatim"))[60::30] == [
        "=SUM(A1)",
        "\x1b[2Jx",
    ]


def test_libsvm_base_and_width_come_from_the_model(shell):
    Path("train").write_text(
        "1 0:1\n+1 0:1.1\n1.0 0:.9\n2 1:1\n2 1:1.1\n2 1:.9\n3 2:1\n3 2:1.1\n3 2:.9\n"
    )
    assert "3 numbers, indexed from 0" in shell(f"train train -o model {QUICK}").out
    Path("test").write_text("2.0 1:1\n+3 2:1 9:5\n")
    result = shell("predict model test")
    assert (predictions(result), "ignored" in result.err) == (["2", "3"], True)
    assert json.loads(shell("evaluate model test --json").out)["accuracy"] == 1
    assert svmtree.load("model").predict(np.eye(3)).tolist() == ["1", "2", "3"]


def test_a_few_huge_indices_make_a_small_model(shell):
    Path("train").write_text(
        "".join(f"{k % 3} 5:{k / 9} {30_000_000 + k % 3}:9\n" for k in range(9))
    )
    shell("train train -o model")
    assert Path("model").stat().st_size < 50_000
    assert predictions(shell("predict model train")) == list("012") * 3
    assert "feature 3000000" in shell("explain model train --node 0").out


@pytest.mark.parametrize("named", [False, True])
def test_a_model_from_python_serves_the_shell(shell, named):
    frame = numeric_file("data.csv")
    X = frame[list("abcd")] if named else frame[list("abcd")].to_numpy()
    svmtree.save(model := svmtree.SDTClassifier().fit(X, frame["kind"]), "model")
    frame[list("dcba" if named else "abcd")].to_csv("bare.csv", index=False)
    assert predictions(shell("predict model bare.csv")) == model.predict(X).astype(str).tolist()
    assert json.loads(shell("evaluate model data.csv --json").out)["accuracy"] == model.score(
        X, frame["kind"]
    )
    frame.assign(b=frame["b"].mask(frame.index == 3)).to_csv("gap.csv", index=False)
    assert "gap.csv, line 5" in shell("predict model gap.csv", 1).err


def test_a_model_from_python_reads_libsvm(shell):
    X, y = documents()
    svmtree.save(svmtree.SDTClassifier(kernel="linear").fit(X, y), "model")
    dump_svmlight_file(X.toarray(), y, "data", zero_based=True)
    assert "--index-base 0" in shell("evaluate model data", 1).err
    assert json.loads(shell("evaluate model data --index-base 0 --json").out)["accuracy"] > 0.98


def test_a_folder_of_texts(shell):
    for row in BIRDS.itertuples():
        Path("notes", row.species).mkdir(parents=True, exist_ok=True)
        Path("notes", row.species, row.ring).write_text(row.notes)
    shell(f"train notes -o model {QUICK}")
    assert all(
        row["file"].startswith(row["prediction"])
        for row in rows_of(shell("predict model notes").out)
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train nowhere.csv -o other", "nowhere.csv: No such file"),
        ("train birds.csv -o nowhere/model", "nowhere/model: No such file"),
        ("train birds.csv -o .", "Is a directory"),
        ("train birds.csv -o birds.csv", "would overwrite another file"),
        ("train birds.csv -o other --target specis", "no column 'specis'. Did you mean 'species'"),
        ("train birds.csv -o other --target ring", "look like identifiers"),
        ("train birds.csv -o other --numeric site", "birds.csv, line 2, column 'site'"),
        ("train birds.csv -o other --weight mass", "line 5, column 'mass': a weight"),
        ("train model -o other", "this is a model file"),
        ("predict birds.csv birds.csv", "birds.csv: this is not an svmtree model"),
        ("predict model part.csv", "missing here: wing"),
        ("evaluate model bare.csv --by site", "the label column 'species' is missing"),
        ("explain model --node 7", "no node 7"),
        ("explain model new.csv --row 91", "the last is 90"),
    ],
)
def test_a_fault_is_one_line_before_any_training(shell, trained, monkeypatch, command, message):
    NEW.drop(columns="wing").to_csv("part.csv", index=False)
    NEW.drop(columns="species").to_csv("bare.csv", index=False)
    monkeypatch.delattr(PreparedData, "fit")
    before, result = sorted(os.listdir()), shell(command, 1)
    assert (result.out, result.err.count("\n"), sorted(os.listdir())) == ("", 0, before)
    assert message in result.err


@pytest.mark.parametrize(
    "command", ["train x", "train x -o m -C 0", "predict m x --confidence 2", "explain m", "fly"]
)
def test_a_wrong_command_exits_with_2(shell, command):
    assert "usage" in shell(command, 2).err


def test_a_failure_half_way_leaves_the_earlier_output(shell, trained, monkeypatch):
    monkeypatch.setattr(grid, "PIECE_CELLS", 100)
    Path("out.csv").write_text("earlier")
    NEW.assign(wing=[*NEW["wing"][:-1], "oops"]).to_csv("new.csv", index=False)
    assert "line 91, column 'wing'" in shell("predict model new.csv -o out.csv", 1).err
    assert (Path("out.csv").read_text(), len(os.listdir())) == ("earlier", 4)


def test_ctrl_c_leaves_the_earlier_model(shell, trained, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    earlier = Path("model").read_bytes()
    monkeypatch.setattr(PreparedData, "fit", interrupt)
    assert shell("train birds.csv -o model", 130).err == "svmtree: interrupted"
    assert (Path("model").read_bytes(), len(os.listdir())) == (earlier, 3)


def test_predicting_holds_only_a_piece_of_the_file(shell, monkeypatch):
    monkeypatch.setattr(grid, "PIECE_CELLS", 5000)
    frame, peaks = numeric_file("data.csv", 500), []
    shell(f"train data.csv -o model {QUICK}")
    for copies in (2, 2, 20):
        pd.concat([frame] * copies).to_csv("long.csv", index=False)
        tracemalloc.start()
        shell("predict model long.csv -o out.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * max(peaks[1], 2 << 20)
    assert (
        pd.read_csv("out.csv")["prediction"].tolist()
        == pd.read_csv("out.csv")["prediction"][:2000].tolist() * 20
    )


def test_a_reader_that_leaves_early_gets_a_quiet_exit(shell, trained):
    pd.concat([NEW] * 100).to_csv("long.csv", index=False)
    command = [sys.executable, "-m", "svmtree", "predict", "model", "-", "--probabilities"]
    with (
        open("long.csv") as rows,
        subprocess.Popen(
            command, stdin=rows, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process,
    ):
        assert process.stdout.readline().startswith(b"prediction,")
        process.stdout.close()
        messages = list(process.stderr)
    assert (process.returncode, messages) == (0, [])


def test_help_and_version_load_no_numerical_library(shell):
    code = (
        "import sys, svmtree._cli as c; c.parser(()).format_help(); print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"False"
    assert shell("--version").out.split() == ["svmtree", svmtree.__version__]


@pytest.mark.parametrize("name", COMMANDS)
def test_the_examples_in_the_help_parse(name):
    command = importlib.import_module(f"svmtree._cli.{name}")
    for example in command.EXAMPLES:
        words = shlex.split(re.split(r"[|<(]", example)[0])
        assert parser().parse_args([name, *words]).run is command.run


def test_a_missing_extra_is_named(shell, trained, monkeypatch):
    NEW.to_parquet("new.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert 'pip install ".[parquet]"' in shell("predict model new.parquet", 1).err


def test_compare(shell):
    numeric_file("data.csv", 20, spread=0.7)
    methods = json.loads(shell("compare data.csv --cv 2 --json").out)["methods"]
    assert [len(each["fold_accuracies"]) for each in methods] == [2] * 8
    assert min(each["accuracy"] for each in methods) > 0.85
    BIRDS.to_csv("birds.csv", index=False)
    assert "Kernel linear, 2 folds" in shell("compare birds.csv --cv 2").out


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("penguins_raw.csv --target Species", 0.97),
        ("tr23.wc.arff", 0.85),
        ("heart_scale", 0.8),
        ("audiology.arff", 0.7),
    ],
)
def test_files_as_they_were_published(shell, public, name, least):
    path = shlex.quote(str(public.FOLDER / "wild")) + "/" + name
    told = shell(f"train {path} -o model").out
    assert float(re.search(r"Accuracy +([\d.]+)%", told)[1]) > 100 * least
    assert json.loads(shell(f"evaluate model {path} --json").out)["accuracy"] > least


def test_the_shells_choices_are_pythons():
    (commands,) = (action.choices for action in parser()._actions if action.choices)
    choices = {action.dest: set(action.choices or ()) for action in commands["train"]._actions}
    known = {
        "kernel": list_kernels(),
        "metric": tuple(list_metrics()),
        "split": SPLITS,
        "format": READERS,
        "dates": ORDERS,
    }
    assert {name: choices[name] for name in known} == {name: set(v) for name, v in known.items()}


def test_tuning_may_aim_at_another_score(shell, trained):
    command = f"train birds.csv -o model {QUICK} --n-jobs -1 --scoring"
    assert re.search(r"Cross-validated f1_macro +(1|0\.9)", shell(f"{command} f1_macro").out)
    assert "nonsense" in shell(f"{command} nonsense", 1).err
