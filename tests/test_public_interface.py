"""Whatever a release has made public is still there, and means the same."""

import json

from public_interface import RECORD, current

RELEASED = json.loads(RECORD.read_text())


def as_released(parameters, released):
    """A required parameter may gain a default, since no call can tell."""
    required = [each.partition("=")[0] for each in parameters]
    return [bare if bare in released else p for p, bare in zip(parameters, required, strict=True)]


def test_released_calls_still_bind():
    signatures = current()["python"]
    for name, parameters in RELEASED["python"].items():
        now = as_released(signatures[name], parameters)
        positional = [each for each in parameters if each.startswith("POSITIONAL")]
        assert now[: len(positional)] == positional, name
        assert set(parameters) <= set(now), name
        assert all("=" in each for each in set(now) - set(parameters)), name


def test_released_command_lines_still_parse():
    now = current()["flags"]
    for flag, (usage, *choices) in RELEASED["flags"].items():
        # What took one or more values may also take none.
        assert now[flag][0] in (usage, usage.replace("+ ", "* ", 1)), flag
        assert set(choices) <= set(now[flag][1:]), flag
    commands = {flag.split()[0] for flag in RELEASED["flags"]}
    added = [flag for flag in now.keys() - RELEASED["flags"] if flag.split()[0] in commands]
    assert not [flag for flag in added if now[flag][0].split()[1] == "True"], "newly required"
