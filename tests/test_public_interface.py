"""Whatever a release has made public is still there, and means the same."""

import json

from public_interface import RECORD, current

RELEASED = json.loads(RECORD.read_text())


def test_released_calls_still_bind():
    now = current()["python"]
    for name, parameters in RELEASED["python"].items():
        positional = [each for each in parameters if each.startswith("POSITIONAL")]
        assert now[name][: len(positional)] == positional, name
        assert set(parameters) <= set(now[name]), name
        assert all("=" in each for each in set(now[name]) - set(parameters)), name


def test_released_command_lines_still_parse():
    now = current()["flags"]
    for flag, (usage, *choices) in RELEASED["flags"].items():
        assert now[flag][0] == usage, flag
        assert set(choices) <= set(now[flag][1:]), flag
    commands = {flag.split()[0] for flag in RELEASED["flags"]}
    added = [flag for flag in now.keys() - RELEASED["flags"] if flag.split()[0] in commands]
    assert not [flag for flag in added if now[flag][0].split()[1] == "True"], "newly required"
