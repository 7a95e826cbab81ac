"""The compiled term counter beside plain Python, and what short texts gain from it."""

import io
import json
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from svmtree import SDTClassifier, TableClassifier, explain, load
from svmtree._cli import encoding
from svmtree._tables import roles, terms, words

TEXTS = st.lists(
    st.text("ab C1_,+#\n\0é\u0301猫ก🙂ﬁΣ\u0915\u093f") | st.text(), min_size=1, max_size=5
)
TICKETS = {
    "refund": [
        "i want a refund",
        "refund my order, please",
        "where is my refund",
        "refunds take long",
    ],
    "delivery": [
        "the delivery is late",
        "no delivery today, why",
        "track my delivery",
        "delivered wrongly",
    ],
    "password": [
        "reset my password",
        "i forgot the password",
        "password, again",
        "passwords expire",
    ],
}
X, Y = zip(*((text, label) for label, texts in TICKETS.items() for text in texts), strict=True)


def naive_terms(text, kind, symbols):
    found = words.words(text, symbols)
    if kind != terms.NGRAMS:
        return found + [" ".join(pair) for pair in pairwise(found) if kind == terms.PAIRS]
    characters = words.normalize(text)
    kept = "".join(c if words.words(c, symbols) else " " for c in characters).split()
    stream = "".join(f" {run}" for run in kept) + " "
    ngrams = (stream[k : k + n] for n in range(1, 5) for k in range(len(stream) - n + 1))
    return [ngram for ngram in ngrams if ngram != " "]


@given(TEXTS, TEXTS, st.sampled_from([terms.WORDS, terms.PAIRS, terms.NGRAMS]), st.booleans())
def test_counts_are_those_of_plain_python(seen, new, kind, symbols):
    vocabulary = terms.collect_terms(seen, kind)
    assert sorted(vocabulary) == sorted({t for text in seen for t in naive_terms(text, kind, True)})
    vocabulary = [terms.UNKNOWN, *vocabulary]
    counts = (
        terms.TermCounter(terms.hash_strings(vocabulary), kind, symbols).count(seen + new).toarray()
    )
    for text, row in zip(seen + new, counts, strict=True):
        expected = Counter(t if t in vocabulary else "" for t in naive_terms(text, kind, symbols))
        assert {term: n for term, n in zip(vocabulary, row, strict=True) if n} == expected


def fitted():
    return TableClassifier(SDTClassifier(kernel="linear")).fit(list(X), list(Y))


def test_batches_change_nothing(monkeypatch):
    whole = fitted().predict_proba([*X, "", "new"])
    monkeypatch.setattr(terms, "_BATCH_CHARACTERS", 20)
    assert (fitted().predict_proba([*X, "", "new"]) == whole).all()


def test_typos_and_inflections_keep_their_word():
    found = fitted().predict(["refnuded", "delievry", "pasword", "ＲＥＦＵＮＤ"])  # noqa: RUF001
    assert found.tolist() == ["refund", "delivery", "password", "refund"]


def test_unknown_words_lower_the_confidence():
    known, diluted = fitted().predict_proba(["refund", "refund 猫 犬 鳥 魚 馬"]).max(1)
    assert 1 - diluted > 10 * (1 - known)


def test_long_documents_get_words_alone():
    model = TableClassifier(SDTClassifier(kernel="linear")).fit(
        [f"{text} " * 30 for text in X] * 3, [*Y] * 3
    )
    assert set(model.predictor_.encoder.feature_names()[1:]) == set(words.words(" ".join(X)))


def test_the_deciding_word_is_found():
    (path,) = explain.paths(fitted(), ["Today, my PASSWORD is late"])
    (text,) = path["texts"]
    assert (path["prediction"], text["text"]) == ("password", "Today, my PASSWORD is late")
    assert text["words"][0]["word"] == "password"
    assert text["words"][0]["weight"] > 0 > {w["word"]: w["weight"] for w in text["words"]}["late"]


@pytest.fixture
def trained(shell):
    lines = (f"__label__{label} {text}\n" for text, label in zip(X, Y, strict=True))
    Path("train.txt").write_text("".join(lines))
    shell("train train.txt -o model -C 1 --kernel linear")
    return shell


def test_fasttext_files_train_evaluate_and_explain(trained):
    assert load("model").classes_.tolist() == sorted(TICKETS)
    Path("test").write_text("my refund, now __label__refund\n\n__label__password , lost password\n")
    assert json.loads(trained("evaluate model test --json").out)["accuracy"] == 1
    shown = trained("explain model test --row 1").out
    assert "my refund, now" in shown
    assert "For refund (+" in " ".join(shown.split())
    Path("many").write_text("__label__a x\n__label__a __label__b y\n")
    assert "line 2: the row has several labels" in trained("train many -o m", 1).err


@pytest.mark.parametrize(
    ("typed", "labels"),
    [
        ("late delivery, sadly\n", ["delivery"]),
        ("hello, a refund\nmy password, please\n", ["refund", "password"]),
        ('password\n"refund, now\n# delivery; late\n', ["password", "refund", "delivery"]),
        ("text\nrefund, please\n", ["refund"]),
        ("id,text\n1,my password\n", ["password"]),
        ("my password,refund\nlate delivery,refund\n", ["password", "delivery"]),
    ],
)
def test_one_text_a_line_on_standard_input(trained, monkeypatch, typed, labels):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
    assert trained("predict model -").out.split() == ["prediction", *labels]


def test_a_blank_line_keeps_its_place(trained):
    Path("new.txt").write_text("refund\n\npassword\n")
    assert trained("predict model new.txt").out.split()[1::2] == ["refund", "password"]


@pytest.mark.parametrize("kind", [terms.WORDS, terms.PAIRS, terms.NGRAMS])
def test_a_long_text_is_counted_exactly_in_pieces(kind, monkeypatch):
    rng = np.random.default_rng(0)
    text = "".join(rng.choice(["Re", "fund", " ", " ", ", ", "\u732b", "e\u0301", "5%"], 3000))
    texts = ["refund", text, "fund 5%", text[::-1]]
    hashes = terms.hash_strings([terms.UNKNOWN, *terms.collect_terms([text[:2000]], kind)])
    whole = terms.TermCounter(hashes, kind, True).count(texts).toarray()
    monkeypatch.setattr(terms, "_BATCH_CHARACTERS", 500)
    monkeypatch.setattr(terms, "_OVERLAP", 100)
    pieces = terms.TermCounter(hashes, kind, True).count(texts).toarray()
    np.testing.assert_array_equal(pieces, whole)


@pytest.mark.parametrize("alone", [True, False])
def test_one_word_titles_are_text(alone):
    fronts = ["Bau", "Industrie", "Anlagen", "Betriebs", "Chef", "Hilfs", "Fach", "Ober"]
    trades = ["mechaniker", "elektriker", "kaufmann", "lehrer"]

    def make(titles):
        return {"title": titles} | ({} if alone else {"age": np.arange(len(titles)) % 3})

    model = TableClassifier(SDTClassifier(kernel="linear"))
    model.fit(make([front + trade for front in fronts for trade in trades]), trades * 8)
    assert model.predict(make([f"Flugzeug{trade}" for trade in trades])).tolist() == trades


def test_a_huge_vocabulary_leaves_out_the_pairs_of_a_single_text(monkeypatch):
    texts = ["red hot pan", "a red hot pot", "blue sea blue sea", "deep sea"]
    table = {"text": texts, "unused": [1] * 4}
    monkeypatch.setattr(roles, "_SINGLE_PAIRS_UP_TO_TERMS", 10)
    model = TableClassifier(SDTClassifier(kernel="linear"), text=["text"])
    model.fit(table, ["hot", "hot", "wet", "wet"])
    (column,) = model.predictor_.encoder.schema.used
    kept = ["a", "blue", "deep", "hot", "pan", "pot", "red", "red hot", "sea"]
    assert set(column.term_hashes[0]) == set(terms.hash_strings([terms.UNKNOWN, *kept]))


def test_a_file_that_is_encoded_in_parts_gives_the_same_output(shell, monkeypatch):
    rows = [(text, label) for label, texts in TICKETS.items() for text in texts]
    lines = [
        json.dumps({"text": f"{text} {k}", "size": k % 7, "desk": "ab"[k % 2], "class": label})
        for k, (text, label) in enumerate(rows * 4)
    ]
    Path("rows.jsonl").write_text("\n".join(lines))
    shell("train rows.jsonl --text text --kernel linear --cv 2 -o model")
    command = "predict model rows.jsonl --keep text,size --probabilities"
    whole = shell(command).out
    monkeypatch.setattr(encoding, "_TASK_CHARACTERS", 50)
    assert shell(command).out == whole
