"""A table as a value, and its forms as text, Markdown and LaTeX."""

import dataclasses
import re
import textwrap
from collections.abc import Mapping, Sequence

import tabulate

WIDEST_TEXT = 100
_WRAPPED_CELL = 48
_NARROWEST_CELL = 15
_ROWS_ON_A_PAGE = 30
_PARAGRAPH = r"p{0.6\linewidth}"


class Bold(str):
    """A cell to emphasise."""


class Judged(Bold):
    """A verdict, which a page colours by its tone: good, bad or open."""

    tone: str

    @classmethod
    def of(cls, text: str, favourable: bool | None) -> "Judged":
        cell = cls(text)
        cell.tone = {True: "good", False: "bad", None: "open"}[favourable]
        return cell


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows of text under a header. Its exported files are called `name`."""

    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    folded: bool = False  # On a page, show only its title until it is opened.
    caption: str = ""  # Replaces the note in exported files, which must stand alone.
    label: str = ""  # The name by which `--tables` asks for it.

    @classmethod
    def of(cls, name: str, title: str, lines: Sequence[Mapping[str, str]], note: str) -> "Table":
        """Makes a table from rows of named cells, without the columns that are empty."""
        names = dict.fromkeys(column for line in lines for column in line)
        header = [column for column in names if any(line.get(column) for line in lines)]
        return cls(name, title, header, [[line.get(c, "") for c in header] for line in lines], note)

    def text(self) -> str:
        title, note = (textwrap.fill(each, WIDEST_TEXT) for each in (self.title, self.note))
        body = _fitted([self.header, *self.rows]) if self.rows else ""
        return "\n".join(filter(None, [title, body, note]))

    def markdown(self) -> str:
        def line(cells: Sequence[str]) -> str:
            escaped = [
                f"**{_markdown(c)}**" if isinstance(c, Bold) else _markdown(c) for c in cells
            ]
            return f"| {' | '.join(escaped)} |"

        body = [line(self.header), "|" + "---|" * len(self.header), *map(line, self.rows)]
        parts = [f"### {_markdown(self.title)}", "\n".join(body), _markdown(self.note)]
        return "\n\n".join(filter(None, parts)) + "\n"

    def latex(self) -> str:
        def line(cells: Sequence[str]) -> str:
            escaped = [
                rf"\textbf{{{_latex(c)}}}" if isinstance(c, Bold) else _latex(c) for c in cells
            ]
            return "{}" + " & ".join(escaped) + r" \\"  # Without {}, `\\` would read a leading [.

        def column(cells: Sequence[str]) -> str:
            return _PARAGRAPH if max(map(len, cells)) > _WRAPPED_CELL else "l"

        columns = "".join(map(column, zip(self.header, *self.rows, strict=True)))
        caption = _latex(self.caption or f"{self.title}. {self.note}".strip())
        lines = []
        for start in range(0, max(len(self.rows), 1), _ROWS_ON_A_PAGE):
            lines += [
                r"\begin{table}",
                r"\centering\small",
                r"\providecommand{\resizebox}[3]{#3} % With graphicx, a wide table shrinks to fit.",
                rf"\caption{{{_latex(self.title) + ', continued.' if start else caption}}}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{columns}}}",
                r"\hline",
                line(self.header),
                r"\hline",
                *map(line, self.rows[start : start + _ROWS_ON_A_PAGE]),
                r"\hline",
                r"\end{tabular}}",
                r"\end{table}",
            ]
        return "\n".join(lines) + "\n"


def _fitted(lines: Sequence[Sequence[str]]) -> str:
    """Wraps the widest cells until a table fits a terminal, or else divides it into two."""
    for width in (WIDEST_TEXT, *range(_WRAPPED_CELL, _NARROWEST_CELL, -4)):
        header, *rows = [[_wrapped(cell, width) for cell in line] for line in lines]
        # The header goes in as a row, since tabulate would widen each column by two for it.
        rule, *text, _ = tabulate.tabulate([header, *rows], disable_numparse=True).splitlines()
        if len(rule) <= WIDEST_TEXT:
            text.insert(1 + max(cell.count("\n") for cell in header), rule)
            return "\n".join(text)
    half = (len(header) + 1) // 2
    left, right = [line[:half] for line in lines], [[line[0], *line[half:]] for line in lines]
    return f"{_fitted(left)}\n\n{_fitted(right)}"


def _wrapped(cell: str, width: int) -> str:
    """Breaks a long cell at spaces, and between the names of bases."""
    if len(cell) <= width:
        return cell
    spaced = cell.replace("+", "+ ")
    lines = textwrap.wrap(spaced, width, break_on_hyphens=False)
    return "\n".join(lines).replace("+ ", "+")


def _markdown(text: str) -> str:
    # An underscore inside a word is plain text already.
    return re.sub(r"[\\`*|<>\[\]$&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    return "".join(tabulate.LATEX_ESCAPE_RULES.get(character, character) for character in text)
