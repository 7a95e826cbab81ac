"""Lists and concordances with the oddities of published ones are read rightly, or refused."""

import pytest

from svmtree._io.codes.book import read_code_book
from svmtree._io.codes.concordance import read_concordance
from svmtree._io.codes.sheet import ListFile

HEAD = "Code,Title\n"
FOOD = "1,Food\n11,Bakers\n12,Butchers\n13,Cooks\n"
HEALTH = "2,Health\n21,Doctors\n22,Nurses\n"


@pytest.fixture
def write(tmp_path):
    def write(text, *columns):
        (tmp_path / "file.csv").write_text(text, encoding="utf-8")
        return ListFile(str(tmp_path / "file.csv"), columns=columns)

    return write


@pytest.mark.parametrize(
    "text",
    [
        "Classification:,ISCO-08\nPublished,March 2024\n,\n" + HEAD + FOOD + HEALTH,
        "Stand:,Mai 2024\nNummer,Beruf\n" + FOOD + HEALTH,
        HEAD + FOOD + HEAD + HEALTH,
        HEAD + FOOD + HEALTH + ",\nSource:,The office\nNote:,Provisional\n",
        HEAD + "SECTION A,Making\n" + FOOD + "SECTION B,Services\n" + HEALTH,
        HEAD + "Section I,Making\n" + FOOD + "Section II,Services\n" + HEALTH,
        HEAD + FOOD.replace("1,Food", "1*,Food") + HEALTH,
    ],
)
def test_only_codes_become_classes(text, write):
    assert list(read_code_book(write(text), ()).leaves) == ["11", "12", "13", "21", "22"]


def test_a_phrase_among_codes_needs_a_label_or_the_flag(write):
    text = HEAD + FOOD + HEALTH + "Not stated,No answer\n"
    with pytest.raises(ValueError, match=r"'Not stated'.*--code-columns"):
        read_code_book(write(text), ())
    assert "Not stated" in read_code_book(write(text), ["11", "Not stated"]).leaves
    assert "Not stated" in read_code_book(write(text, "Code", "Title"), ()).leaves


@pytest.mark.parametrize(
    ("inner", "leaves"),
    [
        ("1 2", " ".join(f"1.{k}" for k in range(1, 12)) + " 2.1"),
        (" ".join(map(str, range(1, 13))), " ".join(f"{k}.1" for k in range(1, 13))),
        ("", "11 12 13(a) 13(b)"),
        ("01 01.1 01.2", "01.11 01.12 01.20"),
        ("1000 1100 1110 2000 2100 2110", "1111 1112 2111 9998 9999"),
        ("03000000-1 09000000-3 31000000-6", "03100000-2 09100000-0 30000000-9 31100000-7"),
    ],
)
def test_upper_levels_are_no_classes(inner, leaves):
    titles = {code: f"about {code}" for code in f"{inner} {leaves}".split()}
    assert set(read_code_book(titles, ()).leaves) == set(leaves.split())


@pytest.mark.parametrize(
    "text",
    [
        "id,parent_id,code,title\n1,,0,Armed\n2,,1,Food\n3,2,11,Bakers\n4,2,12,Butchers\n",
        HEAD + "0.0,Armed\n1.0,Food\n11.0,Bakers\n12.0,Butchers\n2.0,Care\n21.0,Nurses\n",
    ],
)
def test_parents_by_ids_or_among_floats(text, write):
    book = read_code_book(write(text), ())
    assert (book.parents["11"], book.parents["12"]) == ("1", "1")
    assert "0" in book.leaves


@pytest.mark.parametrize("heading", ["Not included", "Classified elsewhere", "Ausgenommen"])
def test_exclusions_are_not_learned(heading, write):
    text = f"code,title,{heading}\n11,Bakers,Pastry chefs\n12,Butchers,Fishermen\n"
    assert not any(read_code_book(write(text), ()).notes.values())


@pytest.mark.parametrize(
    "heading", ["County code,County name", "Account,Account name", "C,Disorder"]
)
def test_headings_count_by_their_words(heading, write):
    book = read_code_book(write(f"{heading},Size\n011,Ash,58\n013,Elm,2317\n025,Oak,252\n"), ())
    assert book.titles == {"011": "Ash", "013": "Elm", "025": "Oak"}


def test_a_wrapped_title_is_joined_but_a_subheading_is_not(write):
    text = HEAD + "11,Bakers\n,and confectioners\n,Health\n21,NURSES AND\n,MIDWIVES\n"
    titles = read_code_book(write(text), ()).titles
    assert titles == {"11": "Bakers and confectioners", "21": "NURSES AND MIDWIVES"}


@pytest.mark.parametrize(
    ("heading", "is_backwards"),
    [
        ("NACE Rev. 1.1,NACE Rev. 2", False),
        ("NACE Rev. 2,NACE Rev. 1.1", True),
        ("ISIC31code,ISIC4code", False),
        ("ANZSCO v1.3,OSCA v1.0", False),
        ("SOC2020 4-digit,SOC2010 4-digit", True),
        ("ISCO08,ISCO88", True),
        ("Person,Household", False),
    ],
)
def test_only_like_revisions_are_compared(heading, is_backwards, write):
    found = read_concordance(write(f"{heading}\n11,12\n12,11\n13,11\n"), ["11", "12"])
    assert found["11"] == (["12", "13"] if is_backwards else ["12"])


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("ex 22,24\nex 22,25", {"22": ["24", "25"]}),
        ("11,10\n22*,24", {"11": ["10"], "22": ["24"]}),
        ('"11, 12",10', {"11": ["10"], "12": ["10"]}),
        ('11,unchanged\n22,"24, 25"', {"11": ["11"], "22": ["24", "25"]}),
        ("FR,EU\nUS,NA", {"FR": ["EU"], "US": ["NA"]}),
        ("11,10\n22,NA", {"11": ["10"], "22": []}),
    ],
)
def test_cells_of_a_concordance(rows, expected, write):
    assert read_concordance(write(f"old,new\n{rows}\n"), ["11", "12", "22", "US"]) == expected


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("11,10\nex 22,24", "only a part of '22'"),
        ("11-12,10\n22,24", "'11-12' for '11'"),
        ("01.10,01.12\n22,24", "'01.10' for '0110'"),
        ("110,111\n22,24", "'110' for '0110'"),
        ("11,10\n22,see note", "'see note'"),
        ("22,24\n,31\n13,", "could be new"),
    ],
)
def test_a_doubtful_concordance_is_refused(rows, cause, write):
    with pytest.raises(ValueError, match=cause):
        read_concordance(write(f"old,new\n{rows}\n"), ["11", "12", "22", "0110"])


def test_a_concordance_that_changes_no_label_says_so(write):
    with pytest.warns(UserWarning, match="none of the labels"):
        found = read_concordance(write("old,new\n51,61\n52,62\n"), ["11", "12"])
    assert found == {"51": ["61"], "52": ["62"]}


def test_words_under_any_other_heading_are_learned(write):
    text = "code,title,Beispiele\n11,Bakers,Pastry chefs\n12,Butchers,Meat cutters\n"
    assert read_code_book(write(text), ()).notes == {"11": ["Pastry chefs"], "12": ["Meat cutters"]}
