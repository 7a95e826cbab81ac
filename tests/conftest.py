import gc
import shlex
import types

import pytest
from hypothesis import HealthCheck, settings

import suites
from svmtree._cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # Compiling collects garbage often, and would scan every imported module each time.


@pytest.fixture(scope="session")
def public():
    """The benchmark data, which is not part of the repository."""
    if not suites.FOLDER.is_dir():
        pytest.skip("the benchmark data is absent; SVMTREE_DATA names its folder")
    return suites


@pytest.fixture
def shell(capsys, tmp_path, monkeypatch):
    """Runs a command line in a scratch folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(command, code=0):
        capsys.readouterr()
        try:
            found = main(shlex.split(command))
        except SystemExit as stop:
            found = stop.code
        out, err = capsys.readouterr()
        assert found == code, err
        return types.SimpleNamespace(out=out, err=err.removesuffix("\n"))

    return run
