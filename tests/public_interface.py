"""The public names, signatures and flags. Run this file at a release to record them."""

import inspect
import json
from pathlib import Path

import svmtree
from svmtree._cli import parser

RECORD = Path(__file__).with_name("public_interface.json")


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return [f"{p.kind.name} {p.replace(annotation=p.empty)}" for p in parameters]


def members(name, value):
    """Each public callable or property under a name, with its signature."""
    if inspect.ismodule(value):
        for inner in value.__all__:
            yield from members(f"{name}.{inner}", getattr(value, inner))
        return
    yield name, signature(value)
    own = [kind for kind in getattr(value, "__mro__", ()) if kind.__module__.startswith("svmtree")]
    for inner in sorted({inner for kind in own for inner in vars(kind)}):
        if not inner.startswith(("_", "set_")):
            member = getattr(value, inner)
            yield f"{name}.{inner}", signature(member) if callable(member) else []


def flags():
    (commands,) = (action.choices for action in parser()._actions if action.choices)
    for command, own in commands.items():
        for action in own._actions:
            for flag in action.option_strings or [action.dest]:
                usage = f"{action.nargs} {action.required} {action.default!r}"
                yield f"{command} {flag}", [usage, *map(str, action.choices or ())]


def current():
    return {"python": dict(members("svmtree", svmtree)), "flags": dict(flags())}


if __name__ == "__main__":
    RECORD.write_text(json.dumps(current(), indent=1) + "\n")
