import pytest

from svmtree._training.large import sampling


@pytest.fixture
def small_sample(monkeypatch):
    """So that a few thousand rows are more than the sample holds."""
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 1000)
