"""Every layout of one code list gives the same titles and parents."""

import io

import pandas as pd
import pytest

from svmtree._io.codes.book import read_code_book
from svmtree._io.codes.concordance import read_concordance

TITLES = {
    "1": "Food trades",
    "11": "Makers of food",
    "111": "Bakers",
    "112": "Other",
    "12": "Sellers of food",
    "121": "Grocers",
    "2": "Health work",
    "21": "Carers",
    "211": "Nurses",
    "212": "Other",
}
PARENTS = {code: code[:-1] for code in TITLES if len(code) > 1}
LEAVES = [code for code in TITLES if len(code) == 3]


def lines(heading, make, codes=TITLES):
    return "\n".join([heading] * bool(heading) + [",".join(make(code)) for code in codes])


def stagger(code, cell):
    return [cell if len(code) == depth else "" for depth in (1, 2, 3)]


def with_titles(*codes):
    return [cell for code in codes for cell in (code, TITLES[code])]


LAYOUTS = {
    "parent": lines("code,title,parent", lambda c: [c, TITLES[c], c[:-1]]),
    "parent, no header": lines("", lambda c: [c, TITLES[c], c[:-1]]),
    "prefixes": lines("Code,Title", with_titles),
    "prefixes, no header": lines("", with_titles),
    "title first": lines("Bezeichnung,Nummer", lambda c: [TITLES[c], c]),
    "running number": lines(
        "Seq. No.,Code,Title,Description",
        lambda c: [str(list(TITLES).index(c) + 1), c, TITLES[c], f"This covers group {c} in full"],
    ),
    "depth": lines("Level,Code,Title", lambda c: [str(len(c)), c, TITLES[c]]),
    "levels": lines("a,a title,b,b title,c,c title", lambda c: with_titles(c[0], c[:2], c), LEAVES),
    "levels, finest first": lines(
        "c,c name,b,b name,a,a name", lambda c: with_titles(c, c[:2], c[0]), LEAVES
    ),
    "staggered codes": lines("Major,Minor,Unit,Group title", lambda c: [*stagger(c, c), TITLES[c]]),
    "staggered titles": lines("Code,Major,Minor,Unit", lambda c: [c, *stagger(c, TITLES[c])]),
    "staggered pairs": lines(
        "Major,Name,Minor,Name,Unit,Name",
        lambda c: [
            x for pair in zip(stagger(c, c), stagger(c, TITLES[c]), strict=True) for x in pair
        ],
    ),
}


def read(tmp_path, text, labels=()):
    (tmp_path / "list.csv").write_text(text + "\n")
    return read_code_book(tmp_path / "list.csv", labels)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_list(layout, tmp_path):
    book = read(tmp_path, LAYOUTS[layout])
    assert (book.titles, book.parents) == (TITLES, PARENTS)


@pytest.mark.parametrize("ending", ["xlsx", "parquet", "json", None])
def test_a_format_gives_the_list(ending, tmp_path):
    given = table = pd.read_csv(io.StringIO(LAYOUTS["staggered codes"]))
    if ending:
        given = tmp_path / f"list.{ending}"
        options = {"orient": "records"} if ending == "json" else {"index": False}
        getattr(table, f"to_{ending.replace('xlsx', 'excel')}")(given, **options)
    book = read_code_book(given, ())
    assert (book.titles, book.parents) == (TITLES, PARENTS)


def test_levels_without_titles(tmp_path):
    book = read(
        tmp_path, lines("major,minor,code,title", lambda c: [c[0], c[:2], c, TITLES[c]], LEAVES)
    )
    assert book.parents == PARENTS
    assert book.titles == {code: TITLES[code] * (code in LEAVES) for code in TITLES}


@pytest.mark.parametrize(
    ("codes", "parents"),
    [
        ("31-33 311 321 42 421", {"311": "31-33", "321": "31-33", "421": "42"}),
        (
            "11-0000 11-1000 11-1010 11-1020",
            {"11-1000": "11-0000", "11-1010": "11-1000", "11-1020": "11-1000"},
        ),
        ("A 01 01.1 B 05 05.1", {"01": "A", "01.1": "01", "05": "B", "05.1": "05"}),
        ("110 111 112 210", {}),
        ("1 2 3 4 5 6 7 8 9 10 11 12", {}),
    ],
)
def test_codes_imply_parents(codes, parents):
    assert read_code_book({code: f"about {code}" for code in codes.split()}, ()).parents == parents


def test_parents_of_one_name_stay_apart(tmp_path):
    rows = [
        "Tools,Other,saw",
        "Tools,Other,axe",
        "Tools,Power,drill",
        "Kitchen,Other,pan",
        "Kitchen,Other,pot",
    ]
    book = read(tmp_path, "\n".join(["department,shelf,name", *rows]))
    assert book.ancestors("saw") == ["Tools", "Tools > Other"]
    assert book.ancestors("pan") == ["Kitchen", "Kitchen > Other"]
    assert book.titles["pan"] == "pan"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("code,title,parent\n1,a b,2\n2,c d,1\n3,e f,1\n4,g h,1", "circle"),
        ("major,code,title\n1,11,a b\n2,11,a b\n2,12,c d\n2,13,e f", "under both"),
        ("code,title\n1,a b", "at least two"),
    ],
)
def test_a_broken_list_is_refused(text, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, text)


def test_a_concordance_is_read_either_way_round(tmp_path):
    rows = ["2022,title,2017,title", "91,a b,11,c d", "92,e f,11,c d", "12,g h,12,g h", ",,13,i j"]
    (tmp_path / "map.csv").write_text("\n".join(rows) + "\n")
    found = read_concordance(tmp_path / "map.csv", ["11", "12"])
    assert found == {"11": ["91", "92"], "12": ["12"], "13": []}
