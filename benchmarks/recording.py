"""Keep benchmark results between runs, and write them into the docs."""

import json
import re
import statistics
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


class Results:
    """Results on disk under build/, so that an interrupted run goes on where it stopped."""

    def __init__(self, name, fresh=False):
        self._path = ROOT / "build" / "benchmarks" / f"{name}.json"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._known = {} if fresh or not self._path.exists() else json.loads(self._path.read_text())

    def get(self, key, measure, *arguments):
        if key not in self._known:
            self._known[key] = json.loads(json.dumps(measure(*arguments), default=float))
            self._path.with_suffix(".part").write_text(json.dumps(self._known, indent=1))
            self._path.with_suffix(".part").replace(self._path)
            print(key, json.dumps(self._known[key])[:600], flush=True)
        return self._known[key]


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def taking_turns(actions, rounds):
    """Each action's median time. Turns alternate, so that a slow spell hits all alike."""
    times = [{name: seconds(action) for name, action in actions.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in times) for name in actions}


def status_bytes(field, process="self"):
    status = Path(f"/proc/{process}/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", status)[1])


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def figure(value):
    """About three significant digits, never in exponent form."""
    if value is None:
        return ""
    return f"{value:,.{max(0, 2 - int(np.floor(np.log10(abs(value) or 1))))}f}"


def table(header, rows, text_columns=1):
    rule = ["---"] * text_columns + ["--:"] * (len(header) - text_columns)
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, rule, *rows])


def publish(page, name, text):
    """Replace what stands between the page's `<!-- name -->` and `<!-- end -->`."""
    print(f"\n{text}\n")
    path = ROOT / page if page == "README.md" else DOCS / "benchmarks" / page
    marked = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    updated, count = marked.subn(lambda m: f"{m[1]}{text}\n{m[2]}", path.read_text())
    if count != 1:
        raise LookupError(f"{page} needs one block marked <!-- {name} -->")
    path.write_text(updated)


def save_chart(chart, name):
    (DOCS / "images").mkdir(exist_ok=True)
    chart.savefig(DOCS / "images" / name, dpi=110)
