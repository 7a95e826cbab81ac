"""Small generated data sets that many tests share."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from svmtree._utils.csr import Csr


def blobs(n_classes=5, per_class=40, width=4, spread=1.0, seed=0):
    """Gaussian classes that overlap a little at the default spread."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_classes).repeat(per_class)
    centres = 1.8 * rng.normal(size=(n_classes, width))
    return centres[y] + spread * rng.normal(size=(y.size, width)), y


def documents(n_classes=6, per_class=30, width=600, seed=0):
    """Sparse rows of unit length, each class with some words of its own."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_classes).repeat(per_class)
    own = y[:, None] * 15 + rng.integers(0, 25, (y.size, 5))
    words = np.hstack([own, rng.integers(0, width, (y.size, 10))])
    X = np.zeros((y.size, width))
    np.add.at(X, (np.arange(y.size)[:, None], words), 1)
    return sp.csr_array(X / np.linalg.norm(X, axis=1, keepdims=True)), y


def working_rows(X):
    """Rows as the inner layers take them."""
    return Csr.from_scipy(X) if sp.issparse(X) else np.ascontiguousarray(X, np.float32)


def as_dense(X):
    return X.toarray() if sp.issparse(X) else X


def birds(per_class=30, seed=0):
    """A table with a column of every kind, as a dict of lists."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(3).repeat(per_class))
    calls = [["loud", "harsh", "caw"], ["soft", "sweet", "trill"], ["low", "hollow", "hoot"]]
    return {
        "ring": [f"R{number:05}" for number in rng.permutation(90_000)[: y.size]],
        "wing": np.round(20 + 6 * y + rng.normal(size=y.size), 1).tolist(),
        "mass": [
            None if k % 11 == 3 else round(900 + 300 * c + 80 * rng.normal(), 1)
            for k, c in enumerate(y)
        ],
        "site": rng.choice(["wood", "marsh", "Åby"], y.size).tolist(),
        "seen": [f"2024-{rng.integers(1, 13):02}-{rng.integers(1, 29):02}" for _ in y],
        "notes": [
            f"a {' '.join(rng.choice(calls[c], 2))} call, heard {rng.integers(40)} times" for c in y
        ],
        "species": np.array(["crow", "wren", "owl"])[y].tolist(),
    }


def patchwork(n_rows, n_classes=4, seed=0):
    """Each class is three overlapping patches in three dimensions, which no plane separates."""
    rng = np.random.default_rng(seed)
    patches = rng.integers(3 * n_classes, size=n_rows)
    centres = rng.uniform(-2, 2, (3 * n_classes, 3))
    return centres[patches] + 0.5 * rng.normal(size=(n_rows, 3)), patches % n_classes


def repeat_visits(n_sources, visits=6):
    """A table, its labels and its sources. A source's rows are far more alike than others."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=n_sources)
    centres = rng.normal(size=(n_sources, 6)) + np.eye(6)[y]
    rows = centres.repeat(visits, 0) + rng.normal(0, 0.15, (n_sources * visits, 6))
    sources = rng.permutation(10 * n_sources)[:n_sources].repeat(visits)
    return pd.DataFrame(rows, columns=list("abcdef")), y.repeat(visits), sources


def survey_answers(n_rows):
    """Texts of which a few are very common, and their labels. Unseen ones are hard to guess."""
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(1010)]
    codes = rng.integers(10, size=1000)
    hints = np.where(rng.random(1000) < 0.4, codes, rng.integers(10, size=1000))
    titles = np.array([f"{words[10 + k]} {words[hint]}" for k, hint in enumerate(hints)])
    shares = 1 / np.arange(1, 1001)
    drawn = rng.choice(1000, n_rows, p=shares / shares.sum())
    return titles[drawn], codes[drawn]


JOBS = {
    "1": "Food trades",
    "11": "Makers of food",
    "111": "Bakers of bread and cake",
    "112": "Butchers of meat and pork",
    "2": "Health work",
    "21": "Carers",
    "211": "Nurses in ward and care",
    "212": "Doctors in clinic and surgery",
    "3": "Transport",
    "31": "Road transport",
    "311": "Drivers of buses and lorries",
}


def job_answers(n_rows, without=(), seed=0):
    """A table of short answers, and their codes in `JOBS`."""
    rng = np.random.default_rng(seed)
    y = rng.choice([code for code in JOBS if len(code) == 3 and code not in without], n_rows)
    words = {code: JOBS[code].lower().split()[::2] for code in set(y)}
    texts = [f"{' '.join(rng.choice(words[code], 2))} w{rng.integers(1000)}" for code in y]
    return pd.DataFrame({"answer": texts}), y
