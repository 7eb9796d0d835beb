"""Every example, every Python block of the manual and every command of the README runs as it stands."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from afcjax.cli.arguments import parser

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def commands(page):
    """The arguments of each afcjax command on a page, whether it is installed or run from the checkout."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ")
    found = re.findall(r"^(?:afcjax|python3 run\.py) (.*)", lines, re.MULTILINE)
    return [words for line in found if (words := shlex.split(line, comments=True))[0] not in ("test", "lint")]


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_blocks_run(page, tmp_path, monkeypatch, capsys, request):
    if "openfoam" in page.name:
        request.getfixturevalue("installation")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {"__name__": "__main__"})
    assert "nan" not in capsys.readouterr().out


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda example: example.name)
def test_examples_run(example, tmp_path, monkeypatch, capsys, request):
    if "openfoam" in example.name:
        request.getfixturevalue("installation")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(example), "--quick"])
    runpy.run_path(str(example), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed and "nan" not in printed


@pytest.mark.parametrize("arguments", commands(PAGES[0]), ids=" ".join)
def test_readme_commands_run(arguments, tmp_path):
    command = [sys.executable, "-m", "afcjax", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert "Cl" in done.stdout


def test_the_slurm_examples_commands_parse():
    lines = re.findall(r"^srun afcjax (.*)", (ROOT / "examples" / "slurm.sh").read_text(encoding="utf-8"), re.MULTILINE)
    assert [parser().parse_args(shlex.split(line)).distributed for line in lines] == 3 * [True]


def test_the_manuals_longer_commands_parse():
    found = [arguments for page in PAGES[1:] for arguments in commands(page)]
    assert {parser().parse_args(arguments).command for arguments in found} == {
        "control",
        "simulate",
        "replay",
        "train",
        "collect",
        "distill",
        "evaluate",
        "export",
        "rebuild",
        "study",
        "optimize",
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readmes_figures_stand_in_the_manual():
    def figures(text):
        return set(re.findall(r"\d+(?:[.,]\d+)*", text))

    headlines = PAGES[0].read_text(encoding="utf-8").split("## Headline figures")[1].split("\n## ")[0]
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES[1:])
    assert len(figures(headlines)) > 20
    assert figures(headlines) - figures(manual) == set()
