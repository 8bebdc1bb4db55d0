"""Puts generated text between the marks of a page, and figures beside it."""

import re
from collections.abc import Mapping
from pathlib import Path

from abstraction_jax import files
from abstraction_jax.report.table import Table

DOCS = Path(__file__).parent.parent


def rewrite(page: str, parts: Mapping[str, str]) -> None:
    def filled(marks: re.Match[str]) -> str:
        return f"<!-- begin {marks[1]} -->\n\n{parts[marks[1]]}\n<!-- end {marks[1]} -->"

    path, pattern = DOCS / "studies" / f"{page}.md", r"<!-- begin (\w+) -->.*?<!-- end \1 -->"
    files.write_text(path, re.sub(pattern, filled, path.read_text("utf-8"), flags=re.DOTALL))


def write_figures(figures: Mapping[str, bytes]) -> None:
    for name, png in figures.items():
        files.write_bytes(DOCS / "figures" / f"{name}.png", png)


def grid(header: list[str], lines: list[list[str]]) -> str:
    """Returns a Markdown table with no title: the page's own text introduces it."""
    return Table("", "", header, lines).markdown().partition("\n\n")[2]
