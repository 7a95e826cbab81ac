"""Every layout of one code list gives the same titles and parents."""

import csv
import io
import random

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from svmtree import TableClassifier, load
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
        ("1 2 3 4 5 6 7 8 9 10 11 12 98 99", {}),
        ("1 2 3 9 98 99", {}),
        ("1 11 12 9", {"11": "1", "12": "1"}),
        ("11-12 11-13 12-14", {}),
        ("A00 A00.0 A01 A02 A03", {"A00.0": "A00"}),
        (
            "A00-B99 A00-A09 A00 A01 B20 C00-D49 C00",
            {"A00-A09": "A00-B99", "A00": "A00-A09", "A01": "A00-A09", "B20": "A00-B99"}
            | {"C00": "C00-D49"},
        ),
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


def test_a_concordance_follows_its_headings(tmp_path):
    rows = ["2022,title,2017,title", "91,a b,11,c d", "92,e f,11,c d", "12,g h,12,g h", ",,13,i j"]
    (tmp_path / "map.csv").write_text("\n".join(rows) + "\n")
    found = read_concordance(tmp_path / "map.csv", ["11", "12"])
    assert found == {"11": ["91", "92"], "12": ["12"], "13": []}


def further_column(kind, n_rows, rng):
    """Its possible headings, and its cells."""
    words = ["work on", "care of", "sale of", "all that has to do with", "the making of"]
    sentences = [f"This covers {rng.choice(words)} thing number {k} in full" for k in range(n_rows)]
    return {
        "order": (["sort order", "Order", "Reihenfolge"], [501 + 10 * k for k in range(n_rows)]),
        "row": (["No.", "Seq", "lfd"], range(1, n_rows + 1)),
        "year": (["year", "Jahr"], rng.choices([2010, 2020], k=n_rows)),
        "count": (["head count", "Anzahl"], [rng.randrange(5, 90_000) for _ in range(n_rows)]),
        "skill": (["Level", "skill"], rng.choices([1, 2, 3, 4], k=n_rows)),
        "notes": (["Notes", "Hinweis"], [s * (rng.random() < 0.4) for s in sentences]),
        "description": (["Description", "Inhalt"], sentences),
        "status": (["Status", "Stand"], rng.choices(["in use", "withdrawn"], k=n_rows)),
        "reference": (
            ["Reference to ISIC", "World list"],
            [rng.choice(["", f"0{rng.randrange(100, 999)}*", "0141"]) for _ in range(n_rows)],
        ),
    }[kind]


def disguise(text, has_header, kinds, rng, path, keep_order):
    """Write the table with further columns, and perhaps all of them in another order."""
    rows = list(csv.reader(io.StringIO(text)))
    columns = list(map(list, zip(*rows, strict=True)))
    if not keep_order:
        rng.shuffle(columns)
    for kind in kinds:
        headings, cells = further_column(kind, len(rows) - has_header, rng)
        columns.insert(rng.randint(0, len(columns)), [rng.choice(headings)] * has_header + [*cells])
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows(zip(*columns, strict=True))


KINDS = "order row year count skill notes description status reference".split()  # noqa: SIM905
FURTHER = st.lists(st.sampled_from(KINDS), max_size=4, unique=True)
FLAT = {
    str(code): f"Travel by means {chr(64 + code % 27)}{code}x" for code in [*range(1, 13), 98, 99]
}


@settings(max_examples=400)
@given(st.sampled_from([*LAYOUTS, "flat"]), FURTHER, st.integers(0, 10**6))
def test_further_columns_change_no_list(tmp_path_factory, layout, kinds, seed):
    rng = random.Random(seed)
    text = LAYOUTS.get(layout) or lines("Mode,Wording", lambda c: [c, FLAT[c]], FLAT)
    if layout.startswith("prefixes") and "no header" not in layout:
        text = rng.choice(["SOC,Occupation", "ISCO08,Beruf", "NAF,Libellé"]) + text[10:]
    path = tmp_path_factory.mktemp("list") / "list.csv"
    is_paired = "levels" in layout or "pairs" in layout  # A title stands beside its code.
    disguise(text, "no header" not in layout, kinds, rng, path, is_paired)
    try:
        book = read_code_book(path, ())
    except ValueError as error:
        found = str(error)
    else:
        found = book.titles, book.parents
    expected = (FLAT, {}) if layout == "flat" else (TITLES, PARENTS)
    assert found == expected or "--code-columns" in found, path.read_text()


PAIRS = [
    ("11", "10"),
    ("12", "10"),
    ("22", "24"),
    ("22", "25"),
    ("31", "31"),
    ("42", ""),
    ("", "50"),
]
HEADINGS = ["old,new", "from,to", "soc2010,soc2020", "Rev3code,Rev4code", "ISCO88,ISCO08", "a,b"]


@settings(max_examples=200)
@given(st.sampled_from(HEADINGS), FURTHER, st.booleans(), st.integers(0, 10**6))
def test_further_columns_change_no_concordance(tmp_path_factory, heading, kinds, flags, seed):
    rows = [heading.split(","), *PAIRS]
    if flags:
        rows = [[a, "partial" * (k == 0) or str(k % 2), b] for k, (a, b) in enumerate(rows)]
    path = tmp_path_factory.mktemp("pairs") / "pairs.csv"
    text = "\n".join(map(",".join, rows))
    disguise(text, True, kinds, random.Random(seed), path, keep_order=heading == "a,b")
    try:
        found = read_concordance(path, ["11", "22", "31"])
    except ValueError as error:
        found = str(error)
    expected = {"11": ["10"], "12": ["10"], "22": ["24", "25"], "31": ["31"], "42": []}
    assert found == expected or ("--code-columns" in found and kinds), path.read_text()


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("from,to 12,11 12,31", {"12": ["11", "31"]}),
        ("old,new 12, ,41", {"12": []}),
        ("old,new 12,retired new,41 13,14", {"12": [], "13": ["14"]}),
        ("old,new 12,24 ,25", {"12": ["24", "25"]}),
        ("old,new 12,12 ,41", {"12": ["12"]}),
        ("old,new 12,24 ,41", "could be new"),
        ("a,b 21,11 22,12", "the labels are in its column of new codes"),
    ],
)
def test_blanks_and_direction_in_a_concordance(rows, expected, tmp_path):
    (tmp_path / "map.csv").write_text(rows.replace(" ", "\n"))
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            read_concordance(tmp_path / "map.csv", ["11", "12"])
    else:
        assert read_concordance(tmp_path / "map.csv", ["11", "12", "31"]) == expected


def test_notes_and_second_titles_are_learned_but_not_exclusions(tmp_path):
    rows = [
        "code,title,includes,excludes",
        "11,Bakers,bread and cakes,ward sisters",
        "21,Doctors,,",
        "22,Nurses,hospital ward,",
        "21,Dentists,,",
    ]
    (tmp_path / "list.csv").write_text("\n".join(rows))
    model = TableClassifier(codes=tmp_path / "list.csv").fit()
    assert model.predict(["cakes", "dentist", "ward sisters"]).tolist() == ["11", "21", "22"]
    assert model.titles_["21"] == "Doctors"


def test_the_summary_names_the_columns_and_a_flag_overrules(shell):
    rows = ["a,b,words,more", "1,731,Bakers,x", "2,14,Butchers,x", "3,5902,Nurses,x"]
    with open("list.csv", "w") as file:
        file.write("\n".join(rows))
    assert "--code-columns" in shell("train --codes list.csv -o m", 1).err
    out = shell("train --codes list.csv --code-columns b,words -o m").out
    assert "codes from 'b'; titles from 'words'; left out 'a'" in out
    assert load("m").predict("nurse")[0] == "5902"


def test_reading_flags_reach_a_list_but_one_of_several_files_speaks_for_itself(shell):
    titles = {"11": "Пекарь и кондитер", "12": "Мясник"}
    text = "\n".join(["code;title", *map(";".join, titles.items())])
    for encoding, data in ("cp1251", ""), ("cp1251", "coded.txt"), ("utf-8", "coded.txt"):
        with open("list.csv", "w", encoding=encoding) as file:
            file.write(text)
        with open("coded.txt", "w", encoding="cp1251") as file:
            file.write("answer|code\nпекарь днем|11\nмясник днем|12\n")  # noqa: RUF001
        flags = "--delimiter '|' --text answer" if data else ""
        shell(f"train {data} --codes list.csv --encoding cp1251 {flags} -o m")
        assert load("m").titles_ == titles


def test_a_number_that_is_used_again_is_predicted():
    codes = {"11": "Bakers", "12": "Baristas", "13": "Cooks"}
    with pytest.warns(UserWarning, match="relabelled 1 row"):
        model = TableClassifier(codes=codes, recode={"12": "13"}).fit(
            ["a baker", "a chef"], ["11", "12"]
        )
    assert model.predict(["baristas", "chef"]).tolist() == ["12", "13"]
