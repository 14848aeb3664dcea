"""Lays sections out as one HTML file that has no script and fetches nothing.

Matplotlib and Jinja load on first use, since many commands only print a table.
"""

import base64
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from safechat.runtime.storage import replacing


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Iterable[Sequence[object]]
    title: str = ""  # for Markdown; on a page, the section has one

    def lines(self) -> Iterator[str]:
        """Markdown, a row at a time, since a benchmark measures each when it is asked for."""
        if self.title:
            yield f"\n### {self.title}\n"
        width = len(self.header)
        for row in chain([self.header, ["---"] * width], self.rows):
            yield f"| {' | '.join([*map(str, row), *[''] * (width - len(row))])} |"

    def markdown(self) -> str:
        return "\n".join(self.lines())


class Plot:
    """Draw on `axes`. A line that has a label appears in the legend."""

    def __init__(self, title: str, x_label: str, y_label: str) -> None:
        from matplotlib.figure import Figure

        self.title = title
        self._figure = Figure(figsize=(5.2, 3.8), layout="constrained")
        self.axes = self._figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label)
        self.axes.grid(alpha=0.3)

    def svg(self) -> bytes:
        if self.axes.get_legend_handles_labels()[0]:
            self.axes.legend(fontsize="small")
        image = io.BytesIO()
        self._figure.savefig(image, format="svg", metadata={"Date": None})
        return image.getvalue()

    def data_url(self) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg()).decode()}"


@dataclass(frozen=True)
class Section:
    title: str
    note: str = ""
    table: Table | None = None
    plots: Sequence[Plot] = ()


def write_page(path: Path, title: str, sections: Sequence[Section]) -> None:
    from jinja2 import Environment, PackageLoader

    templates = Environment(loader=PackageLoader("safechat.reports", "."), autoescape=True)
    page = templates.get_template("page.html").render(title=title, sections=sections)
    with replacing(path) as draft:
        draft.write_text(page, "utf-8", errors="replace")
