"""The examples in the README and the manual run as written."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib
import pandas as pd
import pytest

from samples import birds

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
matplotlib.use("Agg")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [p for p in PAGES if blocks(p, language)], ids=lambda p: p.name
    )


@pages_with("python")
def test_python_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("".join(blocks(page, "python")), {})
    assert capsys.readouterr().out


@pages_with("sh")
def test_shell_examples(page, shell):
    for seed, name in enumerate(["birds.csv", "new.csv", "test.csv"]):
        pd.DataFrame(birds(12, seed)).to_csv(name, index=False)
    pd.DataFrame(birds(40, 3)).to_csv("fresh.csv", index=False)
    pd.read_csv("new.csv").drop(columns="species").to_csv("new.csv", index=False)
    shell("train birds.csv -o birds.model --kernel linear")
    commands = re.findall(r"^svmtree (.*)", "".join(blocks(page, "sh")), re.MULTILINE)
    assert [shell(command) for command in commands]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_readmes_picture_can_be_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "digits.png")])
    runpy.run_path(str(ROOT / "examples" / "digits_tree.py"))
    assert (tmp_path / "digits.png").read_bytes().startswith(b"\x89PNG")
