"""Writes the self-contained page, each table as Markdown, LaTeX and CSV, and each plot."""

import base64
import dataclasses
import functools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
from matplotlib.figure import Figure

from abstraction_jax import files
from abstraction_jax.data.kinds.sounds import SECONDS_SHOWN
from abstraction_jax.errors import UserError
from abstraction_jax.report.plots import charts
from abstraction_jax.report.table import Bold, Judged, Table
from abstraction_jax.store.results import Row
from abstraction_jax.store.workdir import Store

_TITLE = b"<title>abstraction_jax report</title>"


@dataclasses.dataclass(frozen=True)
class Plot:
    name: str  # Of its exported files.
    caption: str
    figure: Figure

    @functools.cached_property
    def png(self) -> bytes:
        return charts.png(self.figure)


Exhibit = tuple[bytes | str, str, str]  # A picture's or a clip's file or a text, a caption, a name.


class Gallery(NamedTuple):
    title: str
    exhibits: Sequence[Exhibit]
    folded: bool = False


Item = Table | Plot | Gallery


class Section(NamedTuple):
    title: str
    items: Sequence[Item]
    introduction: str = ""
    folder: str = ""  # The folder inside tables/ to which its items are exported.
    lead: str = ""  # A finding, in large type.


def write(
    store: Store, content: list[Section], rows: Sequence[Row], labels: Collection[str] = ()
) -> None:
    """Writes the page and exports its items: all, or only the tables with one of `labels`."""
    for section in content:
        for item in section.items:
            if not labels or label_of(item) in labels:
                export(item, store.tables / section.folder)
    files.write_text(store.report_html, _page(content, rows))


def label_of(item: Item) -> str:
    return item.label.casefold() if isinstance(item, Table) else ""


def require_nothing_lost(store: Store) -> None:
    """Refuses a folder whose page or tables are someone else's."""
    page = store.report_html
    if store.exists() or (page.is_file() and _TITLE in page.read_bytes()):
        return
    for path in (page, store.tables):
        if path.exists():
            raise UserError(f"{path} is not from our report. Choose another --workdir.")


def export(item: Item, folder: Path) -> None:
    if isinstance(item, Table):
        alone = dataclasses.replace(item, note=item.caption or item.note)
        files.write_text(folder / f"{item.name}.md", alone.markdown())
        files.write_text(folder / f"{item.name}.tex", item.latex())
        files.write_csv(folder / f"{item.name}.csv", [item.header, *item.rows])
    elif isinstance(item, Plot):
        files.write_bytes(folder / f"{item.name}.png", item.png)
        files.write_bytes(folder / f"{item.name}.pdf", charts.pdf(item.figure))


def _page(content: list[Section], rows: Sequence[Row]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for each in (Bold, Judged, Table, Plot):
        environment.tests[each.__name__.lower()] = lambda value, each=each: isinstance(value, each)
    environment.tests["clip"] = lambda shown: _media_type(shown).startswith("audio")
    environment.filters["data_url"] = _data_url
    machines = sorted({f"{row.hardware}; {row.precision}; {row.versions}" for row in rows})
    template = environment.get_template("page.html.jinja")
    return template.render(
        sections=content, networks=len(rows), machines=machines, seconds_shown=SECONDS_SHOWN
    )


def _media_type(content: bytes) -> str:
    return {b"\x89P": "image/png", b"\xff\xd8": "image/jpeg"}.get(content[:2], "audio/mpeg")


def _data_url(content: bytes) -> str:
    return f"data:{_media_type(content)};base64,{base64.b64encode(content).decode()}"
