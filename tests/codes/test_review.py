"""The review loop loses nothing, tells the truth, and ends in a coded file."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from svmtree import TableClassifier, explain, load

RELEASED_SHEET = Path(__file__).parent / "released-sheet.xlsx"
TITLES = {
    "1": "Food trades",
    "11": "Bakers",
    "12": "Cooks",
    "2": "Health",
    "21": "Doctors",
    "22": "Nurses",
}


def write(name, **columns):
    pd.DataFrame(columns).to_csv(name, index=False)


def read(name):
    return pd.read_csv(name, dtype=str, keep_default_na=False)


def fill(name, judge, edit=lambda book: None):
    """Type `judge` of each row under `correction`, and return the rows."""
    book = openpyxl.load_workbook(name)
    headings = [cell.value for cell in book.active[1]]
    rows = []
    for cells in book.active.iter_rows(min_row=2):
        rows.append({heading: cell.value for heading, cell in zip(headings, cells, strict=True)})
        cells[headings.index("correction")].value = judge(rows[-1])
    edit(book)
    book.save(name)
    return rows


@pytest.fixture
def small(shell):
    """A model of titles, and its sheet of three answers."""
    write("list.csv", code=list(TITLES), title=list(TITLES.values()))
    write("new.csv", id=["a", "b", "c"], job=["night baker", "ward sister", "school cook"])
    shell("train --codes list.csv --text job -o model")
    shell("review model new.csv --precision 0.9 --top 2 -o sheet.xlsx")
    return "train --codes list.csv --corrections sheet.xlsx -o next"


@pytest.fixture
def survey(shell):
    """Writes a list of twenty codes, and returns a function that draws answers with their codes."""
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list("bcdfgklmnprstaeiou"), 7)) for _ in range(240)])
    codes = np.arange(101, 121).astype(str)
    write("list.csv", code=codes, title=words[:20])
    shell("train --codes list.csv --text answer -o m0")

    def draw(n_rows):
        y = rng.integers(20, size=n_rows)
        clues = np.where(rng.random(n_rows) < 0.7, y + 20 * rng.integers(2, size=n_rows), 239)
        texts = [" ".join([words[clue], *rng.choice(words[40:], 2)]) for clue in clues]
        return dict(zip(texts, codes[y], strict=True))

    return draw


CODERS = {
    "every row": lambda row, code: "ok" if row["prediction"] == code else code,
    "only errors": lambda row, code: None if row["prediction"] == code else code,
    "only easy rows": lambda row, code: code if code in (row["top1"], row["top2"]) else None,
}


@pytest.mark.parametrize("coder", CODERS)
def test_only_a_fair_sample_gives_a_figure_and_a_promise(coder, survey, shell):
    fresh = survey(1500)
    sheets = ""
    for k in range(2):
        batch = survey(500)
        write("batch.csv", answer=list(batch))
        shell(f"review m{k} batch.csv --precision 0.9 -o s{k}.xlsx")
        rows = fill(f"s{k}.xlsx", lambda row: CODERS[coder](row, batch[row["answer"]]))  # noqa: B023
        sheets += f" --corrections s{k}.xlsx"
        summary = shell(f"train --codes list.csv {sheets} -o m{k + 1}").out
        model = load(f"m{k + 1}")
        if coder != "every row":
            assert model.accuracies_ == {}
            assert "fair sample" in summary
            continue
        assert model.best_score_ == pytest.approx(
            model.score([*fresh], [*fresh.values()]), abs=0.07
        )
        answers = model.predict_selective(list(fresh), 0.9)
        given = np.not_equal(answers, None)
        assert given.mean() > 0.4
        assert np.mean(answers[given] == np.array([*fresh.values()])[given]) > 0.88
    if coder == "every row":
        audited = [row for row in rows if row["audit"]]
        assert len(audited) == 200 < len(rows) < 400
        assert re.search(r"Audit +200 rows; 9\d\.\d% of their 1\d\d automatic answers", summary)
    shell("predict m1 batch.csv --precision 0.9 --corrections s1.xlsx -o coded.csv")
    coded = read("coded.csv")
    typed = {row["answer"] for row in rows if CODERS[coder](row, batch[row["answer"]])}
    by_person = coded[coded["coded_by"] == "person"]
    assert set(by_person["answer"]) == typed
    assert by_person["prediction"].tolist() == [batch[text] for text in by_person["answer"]]
    assert ((coded["prediction"] == "") == (coded["coded_by"] == "")).all()
    assert (coded["coded_by"] == "model").any() == (coder == "every row")


def test_a_sheet_has_each_input_once_with_its_count_and_choices(small, shell):
    jobs = ["cook", "Ward  sister", "baker", "ward sister", "baker", "WARD SISTER"]
    write("new.csv", id=range(6), job=jobs)
    assert "6 need a person" in shell("review model new.csv --precision 0.9 -o sheet.xlsx").out
    rows = fill("sheet.xlsx", lambda row: {3: "22 Nurses", 2: "OK"}.get(row["count"]))
    assert [(row["job"], row["count"]) for row in rows] == [
        ("Ward  sister", 3),
        ("baker", 2),
        ("cook", 1),
    ]
    tab = openpyxl.load_workbook("sheet.xlsx").active
    (drop_down,) = tab.data_validations.dataValidation
    assert (str(drop_down.sqref), drop_down.showErrorMessage) == ("B2:B4", False)
    (offered,) = tab[drop_down.formula1.replace("$", "").replace("2", "3")]
    assert [cell.value for cell in offered][:2] == ["ok", "11 Bakers"]
    shell("predict model new.csv --precision 0.9 --corrections sheet.xlsx -o coded.csv")
    coded = read("coded.csv")
    assert list(coded) == ["id", "job", "prediction", "prediction_title", "coded_by"]
    assert coded["prediction"].tolist() == ["", "22", "11", "22", "11", "22"]


def add_tab(book):
    tab = book.create_sheet("Look-up", 0)
    for k in range(400):
        tab.append([str(k), f"title {k}"])


def move_and_rename(book):
    tab = book["Rows"]
    tab["B1"] = "Correction"
    for first, second, *_ in tab.iter_rows():
        first.value, second.value = second.value, first.value


def sort_rows(book):
    tab = book["Rows"]
    for first, last in zip(tab[2], tab[4], strict=True):
        first.value, last.value = last.value, first.value


def type_on_a_copy(book):
    book.copy_worksheet(book["Rows"]).title = "Ann"
    book["Rows"]["B3"] = None


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("edit", [add_tab, move_and_rename, sort_rows, type_on_a_copy])
def test_an_edited_sheet_is_read_and_never_replaced(edit, recorded, small, shell):
    if not recorded:
        Path("sheet.xlsx").write_bytes(RELEASED_SHEET.read_bytes())
    fill("sheet.xlsx", lambda row: "doctors" if "sister" in row["job"] else None, edit)
    shell(small)
    assert load("next").predict({"job": "ward sister"}).tolist() == ["21"]
    before = Path("sheet.xlsx").read_bytes()
    for command in "review model new.csv --precision 0.9", "predict model new.csv", "export model":
        assert "would be lost" in shell(f"{command} -o sheet.xlsx", 1).err
    assert Path("sheet.xlsx").read_bytes() == before


def test_only_an_untouched_sheet_is_replaced(small, shell):
    again = "review model new.csv --precision 0.9 -o sheet.xlsx"
    fill("sheet.xlsx", lambda row: None)
    shell(again)
    fill("sheet.xlsx", lambda row: None, lambda book: book["Codes"].cell(2, 3, "ask Monday"))
    assert "changes to it would be lost" in shell(again, 1).err
    shell(suggest := "suggest model new.csv -n 2 -o round.csv")
    shell(suggest)
    read("round.csv").assign(label="11").to_csv("round.csv", index=False)
    assert "2 corrections would be lost" in shell(suggest, 1).err


def test_all_faults_are_named_at_once(small, shell):
    typed = {"night baker": "99", "ward sister": "2"}
    fill("sheet.xlsx", lambda row: typed.get(row["job"]), lambda book: book.active.cell(4, 3, "21"))
    error = shell(small, 1).err
    assert "3 faults: row 2: the correction '99' is not in the code list" in error
    assert "row 3: '2' is a parent" in error
    assert "row 4: the prediction was changed to '21'" in error


def test_without_a_list_no_class_is_invented_and_the_majority_wins(shell):
    topics = {"refund": "Billing", "invoice": "Billing", "password": "Login"}
    texts = [f"{topic} {word}" for topic in topics for word in "a b c d e f g h i j k l".split()]  # noqa: SIM905
    write("old.csv", text=texts, team=[topics[text.split()[0]] for text in texts])
    write("new.csv", text=["2fa code"] * 3)
    shell("train old.csv --text text -o model")
    shell("predict model new.csv --top 2 --precision 0.8 -o sheet.xlsx")
    train = "train old.csv --text text --corrections sheet.xlsx -o next"
    for typed, code, said in [
        (["Logn", None, None], 1, "'Logn' is not a label"),
        (["Login", "Billing", None], 1, "row 3: '2fa code' has another correction"),
        (["login", "Login", "Billing"], 0, "row 4: '2fa code' has another correction"),
    ]:
        fill("sheet.xlsx", lambda row: typed.pop(0))  # noqa: B023
        assert said in shell(train, code).err
    assert load("next").predict({"text": "2fa code"}).tolist() == ["Login"]


def test_a_correction_reaches_its_row_whatever_the_date_order_and_decimal_mark(shell):
    rng = np.random.default_rng(0)
    rows = [
        f"{k % 3 * 2 + rng.random():.2f};{rng.integers(13, 29)}/03/2024;{'abc'[k % 3]}"
        for k in range(90)
    ]
    Path("old.csv").write_text("\n".join(["size;day;label", *rows]).replace(".", ","))
    pd.DataFrame({"size": [2.375, 1.0], "day": ["03/04/2024", "03/24/2024"]}).to_excel(
        "new.xlsx", index=False
    )
    shell("train old.csv --kernel linear -o model")
    shell("review model new.xlsx --dates month-first --precision 0.8 -o sheet.xlsx")
    fill("sheet.xlsx", lambda row: "c" if row["size"] == "2.375" else None)
    shell("train old.csv --kernel linear --corrections sheet.xlsx -o next")
    assert load("next").predict({"size": [2.375, 2.4], "day": ["2024-03-04"] * 2}).tolist() == [
        "c",
        "b",
    ]


def test_agreeing_corrections_overrule_a_text_under_any_amount():
    rng = np.random.default_rng(0)
    shops = {"tesco stores": "food", "odeon cinema": "fun", "pure gym": "fun", "boots": "health"}
    texts = [*rng.choice(list(shops), 200), *["pure gym"] * 3]
    X = pd.DataFrame({"text": texts, "amount": rng.uniform(3, 90, 203)})
    y = [*map(shops.get, texts[:200]), *["health"] * 3]
    model = TableClassifier(text="text").fit(X, y, corrected=np.arange(203) >= 200)
    assert model.predict({"text": ["pure gym", "odeon cinema"], "amount": [7, 7]}).tolist() == [
        "health",
        "fun",
    ]


@pytest.mark.parametrize("list_of_sheet", ["old", "new"])
@pytest.mark.parametrize("typed", ["code", "title"])
@pytest.mark.parametrize("recorded", [True, False])
def test_a_correction_is_recoded_only_if_it_is_of_the_old_list(
    list_of_sheet, typed, recorded, shell
):
    write("old.csv", code=["11", "12", "13"], title=["Bakers", "Cooks", "Butchers"])
    write(
        "new.csv", code=["11", "12", "13", "14"], title=["Bakers", "Baristas", "Cooks", "Butchers"]
    )
    write("map.csv", old=["12", "13"], new=["13", "14"])
    write("coded.csv", job=["bread baker", "head chef", "meat cutter"], code=["11", "12", "13"])
    write("batch.csv", job=["pizzaiolo"])
    train = "train coded.csv --text job --codes new.csv --recode map.csv"
    shell(
        f"{train} -o model"
        if list_of_sheet == "new"
        else "train --text job --codes old.csv -o model"
    )
    shell("review model batch.csv --precision 0.9 -o sheet.xlsx")
    cooks = {"old": "12", "new": "13"}[list_of_sheet] if typed == "code" else "Cooks"
    fill("sheet.xlsx", lambda row: cooks, lambda book: recorded or book.remove(book["svmtree"]))
    shell(f"{train} --corrections sheet.xlsx -o next")
    assert load("next").predict({"job": "pizzaiolo"}).tolist() == ["13"]


def test_a_guessed_successor_is_marked_reviewed_and_never_promised(shell):
    titles = ["Bakers", "Plumbers", "Meat retailers", "Book retailers"]
    write("list.csv", code=["10", "12", "91", "92"], title=titles)
    write("map.csv", old=["11", "90", "90", "13"], new=["10", "91", "92", ""])
    towns = [
        a + b
        for a in ["ash", "elm", "oak", "fir", "yew", "bay"]
        for b in ["ford", "ton", "by", "ham", "wick"]
    ]
    jobs = [f"{trade} {town}" for trade in ("bread bakers", "pipe plumbers") for town in towns]
    codes = ["11"] * 30 + ["12"] * 30 + ["90", "90", "13", ""]
    write(
        "coded.csv", job=[*jobs, "web retailers", "book shop", "lamplighter", "unsaid"], code=codes
    )
    shell("recode coded.csv --codes list.csv --recode map.csv -o recoded.csv")
    recoded = read("recoded.csv")
    assert recoded["old_code"].tolist() == codes
    assert Counter(recoded["coded_by"]) == {"concordance": 60, "guess": 2, "": 2}
    assert recoded["code"].tolist()[::61] == ["10", "92"]
    for given in "coded.csv --recode map.csv", "recoded.csv":
        shell(f"train {given} --codes list.csv -o model")
        assert load("model").roles_["job"] == "text"
        assert [role for role in load("model").roles_.values() if role != "ignored"] == ["text"]
        asked = ["web retailers", "book shop", "book shops", jobs[0]]
        assert load("model").predict_selective(asked, 0.9).tolist() == [None, None, None, "10"]
    shell("review model recoded.csv --precision 0.9 --audit 0 -o sheet.xlsx")
    rows = fill("sheet.xlsx", lambda row: "91" if "web" in row["job"] else None)
    assert (
        {"web retailers", "book shop"} <= {row["job"] for row in rows} <= set(recoded["job"][60:])
    )
    shell("predict model recoded.csv --precision 0.9 --corrections sheet.xlsx -o final.csv")
    final = read("final.csv")[59:62]
    assert final[["prediction", "coded_by"]].to_numpy().tolist() == [
        ["12", "concordance"],
        ["91", "person"],
        ["", ""],
    ]
    shell("train recoded.csv --codes list.csv --corrections sheet.xlsx -o model")
    assert load("model").predict_selective(["web retailers"], 0.9).tolist() == ["91"]


def test_precedents_differ_and_unknown_words_are_no_likeness(small, shell):
    write(
        "coded.csv",
        job=["school cook"] * 4 + ["school nurse", "head chef"],
        label=[11, 12, 12, 12, 22, 12],
    )
    shell("predict model new.csv --similar coded.csv -o out.csv")
    row = read("out.csv").iloc[2]
    assert (row["similar1"], row["similar1_label"]) == ("school cook", "12")
    assert len({row["similar1"], row["similar2"], row["similar3"]}) == 3
    (found,) = explain.similar(
        load("model"), ["wim jimmy"], ["quiz quip", "fizz"], ["11", "12"], top=1
    )
    assert found[0]["similarity"] < 0.3
