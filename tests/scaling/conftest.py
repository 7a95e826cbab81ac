import pytest

from svmtree._training.large import cells, sampling
from svmtree._tuning import search


@pytest.fixture
def small_sample(monkeypatch):
    """So that a few thousand rows are more than the sample holds."""
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 1000)


@pytest.fixture
def small_tables_are_large(monkeypatch):
    monkeypatch.setattr(search, "needs_cells", lambda n_rows, errors: n_rows >= 2000)
    monkeypatch.setattr(cells, "_ROWS_PER_CELL", 700)
