"""The manual's examples run, and print what the manual says they print."""

import re
import shlex
import shutil
from decimal import Decimal
from pathlib import Path

import pytest

from gridmix import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ANSWER = re.compile(r"(~?-?\d+(?:\.\d+)?(?:e[-+]?\d+)?(?: (?:or|±) \d+)?)")
# What describes an adaptive grid and not the chain: its size, its worst start, and a trend across grids.
GRID_DETAIL = re.compile(r"[\d×]+ cells|(?<=in the bulk, )\(.*?\)|(?<=widens )\(.*?\)")


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def get_range(text):
    """The values that a printed answer allows: `5 or 6`, `1750 ± 40`, or one unit of the last digit."""
    first, separator, second = re.fullmatch(r"~?(\S+)(?: (or|±) (\S+))?", text).groups()
    if separator == "or":
        return Decimal(first), Decimal(second)
    value = Decimal(first).normalize() if text.startswith("~") else Decimal(first)
    unit = Decimal(1).scaleb(value.as_tuple().exponent) * (not first.isdigit() or text.startswith("~"))
    error = Decimal(second) if separator else unit
    return value - error, value + error


def agrees_within_error(printed, documented):
    """True if two summaries have the same words, and answers whose ranges overlap."""
    parts = [ANSWER.split(" ".join(GRID_DETAIL.sub("", text).split())) for text in (printed, documented)]
    if parts[0][::2] != parts[1][::2]:
        return False
    ranges = zip(*(map(get_range, part[1::2]) for part in parts), strict=True)
    return all(max(first[0], second[0]) <= min(first[1], second[1]) for first, second in ranges)


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("80×91 cells t_mix = 5 or 6 gap 0.3481", True),
        ("80×90 cells t_mix = 6 gap 0.348", False),
        ("80×90 cells t_mix = 5 gap 0.3485", False),
        ("80×90 cells t_mix = 5 gap unsettled", False),
    ],
)
def test_only_differences_within_the_error_are_accepted(printed, expected):
    assert agrees_within_error(printed, "80×90 cells t_mix = 5 gap 0.3482") == expected


@pytest.mark.parametrize(
    "block", [block for page in PAGES for block in blocks(page, "console")], ids=lambda block: block[10:50]
)
def test_a_command_prints_what_is_shown(block, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(ROOT / "docs" / "data", tmp_path, dirs_exist_ok=True))
    command, shown = block.split("\n", 1)
    arguments = shlex.split(command.removeprefix("$ gridmix "))
    assert cli.run(arguments) == 0
    if (printed := capsys.readouterr().out) != shown:
        assert cli.run([*arguments, "--json"]) == 0
        assert '"errors": {"' in capsys.readouterr().out, f"a fixed grid's answer is exact:\n{printed}"
        assert agrees_within_error(printed, shown), printed


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_a_page_s_python_runs_and_its_assertions_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "docs" / "data", tmp_path, dirs_exist_ok=True))
    script = "\n".join(blocks(page, "python"))
    assert "assert " in script
    exec(compile(script, page.name, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
