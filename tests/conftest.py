import pytest
import suites
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public():
    """The benchmark data, which is not part of the repository."""
    if not suites.FOLDER.is_dir():
        pytest.skip("the benchmark data is absent; SVMTREE_DATA names its folder")
    return suites
