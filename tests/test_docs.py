"""The examples in the README and the manual run as written."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import matplotlib
import openpyxl
import pandas as pd
import pytest

import svmtree
from samples import birds

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
matplotlib.use("Agg")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def fill_in_review_sheet(path):
    """Does what the reader is told to do by hand."""
    book = openpyxl.load_workbook(path)
    headings = [cell.value for cell in book.active[1]]
    guess = book.active.cell(2, headings.index("top2") + 1).value
    book.active.cell(2, headings.index("correction") + 1, guess)
    book.save(path)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python") or blocks(p, "sh")], ids=lambda p: p.name
)
def test_examples(page, shell, capsys):
    """The shell's examples use files that the page writes, those of examples/coding, or birds."""
    script = "".join(blocks(page, "sh"))
    commands = re.findall(r"^svmtree (.*)", script, re.MULTILINE)
    if code := "".join(blocks(page, "python")):
        exec(code, {})
        assert capsys.readouterr().out
    if page.name == "code-lists.md":
        shutil.copytree(ROOT / "examples" / "coding", ".", dirs_exist_ok=True)
    for name, content in re.findall(r"cat > (\S+) <<END\n(.*?)END\n", script, re.DOTALL):
        Path(name).write_text(content)
    if "birds" in script:
        for seed, name in enumerate(["birds.csv", "new.csv", "test.csv", "fresh.csv"]):
            pd.DataFrame(birds(25 if name == "fresh.csv" else 12, seed)).to_csv(name, index=False)
        pd.read_csv("new.csv").drop(columns="species").to_csv("new.csv", index=False)
        shell("train birds.csv -o birds.model --kernel linear")
    for command in commands:
        shell(command)
        if command.startswith("review"):
            fill_in_review_sheet(command.split()[-1])


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: svmtree\.(\w+)", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(svmtree.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_readmes_picture_can_be_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "digits.png")])
    runpy.run_path(str(ROOT / "examples" / "digits_tree.py"))
    assert (tmp_path / "digits.png").read_bytes().startswith(b"\x89PNG")
