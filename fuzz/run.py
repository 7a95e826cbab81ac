"""Fuzz the readers or the model loader. It needs atheris, and takes libFuzzer's flags.

    python fuzz/run.py readers -max_total_time=600
    python fuzz/run.py models -max_total_time=600

The corpus and any failing input go to build/fuzz. Keep a failing input in tests/hostile_inputs.
"""

import gzip
import os
import random
import re
import sys
import tempfile
from pathlib import Path

import atheris

ROOT = Path(__file__).parents[1]
os.environ["NUMBA_DISABLE_JIT"] = "1"  # Then every index is checked, and guides the search.
sys.path.insert(0, str(ROOT / "tests"))

with atheris.instrument_imports(include=["svmtree"]):
    import hostile

_SCALAR = rb'-?[\d.]+(?:e-?\d+)?|true|false|null|"[^"]*"'
VALUE = re.compile(rb"(?<=[:\[,]) ?(?:" + _SCALAR + rb"|\{[^{}]*\}|\[[^][]*\])")
ODD = b'0 -1 1 2 1e308 1e-320 NaN 999999999999999999999 null true "" [] {}'.split()
LIMITS = ["-rss_limit_mb=2048", "-timeout=30", "-print_final_stats=1"]


def data_seeds():
    import pandas as pd

    from samples import birds

    frame = pd.DataFrame(birds(3))
    return [
        frame.to_csv(index=False).encode(),
        frame.to_csv(sep=";", decimal=",").encode("utf-16"),
        gzip.compress(frame.to_csv(sep="\t", header=False).encode()),
        frame.to_json(orient="records", lines=True).encode(),
        b'{"data": [{"v": [1, 2], "r": {"a": null}, "y": true},\n{"v": [3, 4], "y": "b"}]}',
        b"Title\n\n# note\nx  when  y\n$1,200.5 1/2/24 a\n(3%) 13.2.2024 b\nTotal 4 \n",
        frame.to_json(orient="split").encode(),
        frame.to_json(orient="table").encode(),
        b"__label__a a loud call, twice\nsoft trill __label__b\n",
        b"one text, with a comma\nand another\n",
        b"code,parent\na,p\nb,p\np,top\n",
        (ROOT / "examples/coding/list.csv").read_bytes(),
        (ROOT / "examples/coding/concordance.csv").read_bytes(),
        b"Major,Minor,Title\n1,,Food trades\n,11,Makers of bread\n,12,Other\n2,,Health work\n",
        b"a,a title,b,b title\n31-33,Making things,311,Food\n31-33,Making things,321,Wood\n",
        b"id,text,correction,prediction,top1,top1_title\n7,'=a b,12,,11,Bakers\n8,c,,11,11,d\n",
        b'{"a": ["top", "p"], "b": ["top"]}',
        b"+1 qid:3 1:0.5 7:1e3 # c\n-1 0:2 3:-.5\n",
        b"@relation r\n@attribute 'a b' real\n@attribute d date \"yyyy-MM-dd\"\n"
        b"@attribute s string\n@attribute c {x,'y z'}\n@data\n"
        b"1,2024-01-02,'p\\'q',x,{2}\n?,?,r,'y z'\n",
        b"@relation r\n@attribute a numeric\n@attribute b numeric\n@attribute c {x,y}\n"
        b"@data\n{0 1}\n{1 2,2 y}\n",
    ]


def model_seeds():
    files = sorted(ROOT.glob("tests/modelfile/released/*/*.model"))
    return [files[0].read_bytes(), *map(hostile.flattened, files)]


def mutated_model(content, most, seed):
    """Half of the time one JSON value gives way to another, which keeps the syntax whole."""
    rng, values = random.Random(seed), list(VALUE.finditer(content.partition(hostile.SEPARATOR)[0]))
    if not values or rng.random() < 0.5:
        return atheris.Mutate(content, most)
    old, new = rng.choice(values), rng.choice([rng.choice(ODD), rng.choice(values)[0]])
    return (content[: old.start()] + new + content[old.end() :])[:most]


def main(target, flags, scratch):
    def read(content):
        scratch.write_bytes(content)
        hostile.read_data(scratch)

    def load(content):
        scratch.write_bytes(hostile.zipped(content) if content.startswith(b"{") else content)
        hostile.open_model(scratch)

    check, seeds, options = {
        "readers": (read, data_seeds, {}),
        "models": (load, model_seeds, {"custom_mutator": mutated_model}),
    }[target]
    (corpus := ROOT / "build" / "fuzz" / target).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    arguments = [sys.argv[0], *LIMITS, f"-artifact_prefix={corpus}-", *flags, str(corpus)]
    atheris.Setup(arguments, check, **options)
    atheris.Fuzz()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], sys.argv[2:], Path(folder, "input"))
