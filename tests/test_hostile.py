"""Inputs from fuzzing, each of which reaches another refusal of a reader or the loader."""

from pathlib import Path

import pytest

import hostile

INPUTS = sorted(Path(__file__).with_name("hostile_inputs").iterdir())


@pytest.mark.parametrize("path", INPUTS, ids=lambda path: path.name)
def test_only_our_own_errors_come_out(path):
    (hostile.open_model if path.name.startswith("model") else hostile.read_data)(path)
