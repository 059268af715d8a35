"""Write a report's blocks as one HTML page with no script and no outside file."""

import base64
import html
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import attrs

from qgt.workbench.display.figures import Picture
from qgt.workbench.display.tables import Cell, Table
from qgt.workbench.folders import REPORT, remove_report

WATTS = 15.0
"""What one busy core is taken to draw, unless the user states another figure."""

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2430; background: #fff;
       max-width: 72rem; margin: 2rem auto; padding: 0 1rem; }
p { max-width: 48rem; overflow-wrap: anywhere; }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ccd2da; }
div { overflow-x: auto; margin: 1.2rem 0; }
table { border-collapse: collapse; font-size: 13.5px; font-variant-numeric: tabular-nums; }
caption { text-align: left; font-weight: 600; padding-bottom: .3rem; white-space: nowrap; }
th, td { text-align: left; vertical-align: top; padding: .25rem .7rem; }
th { border-bottom: 1px solid #667; }
tr:nth-child(even) { background: #f3f5f8; }
.number { text-align: right; }
td.number { white-space: nowrap; }
figure { margin: 1.2rem 0; }
figcaption { color: #556; font-size: 13.5px; }
img { max-width: 100%; }
"""


@attrs.frozen
class Heading:
    """The title of a section."""

    text: str


Block = str | Heading | Table | Picture
"""A string is a paragraph."""


def write_report(folder: Path, title: str, blocks: Sequence[Block]) -> Path:
    """Write `report.html`, and each table into `tables/` as CSV, Markdown and LaTeX."""
    remove_report(folder)
    (folder / "tables").mkdir(parents=True, exist_ok=True)
    tables = [block for block in blocks if isinstance(block, Table)]
    for place, table in enumerate(tables, start=1):
        words = re.findall("[a-z0-9]+", table.title.lower())[:6]
        stem = "-".join([f"{place:02}", *words])[:80]
        for suffix, text in (
            ("csv", table.csv()),
            ("md", table.markdown()),
            ("tex", table.latex()),
        ):
            (folder / "tables" / f"{stem}.{suffix}").write_text(
                text, "utf-8", "replace", newline=""
            )
    lines = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{html.escape(title)}</title>\n<style>{_STYLE}</style>",
        f"<h1>{html.escape(title)}</h1>",
        *map(html_element, blocks),
        "</html>\n",
    ]
    (folder / REPORT).write_text("\n".join(lines), "utf-8", "replace")
    return folder / REPORT


def provenance(
    versions: Iterable[Mapping[str, str]], hardware: Iterable[str], cpu_seconds: float, watts: float
) -> list[Block]:
    """Return the section on versions, hardware and energy."""
    packages = sorted({pair for one in versions for pair in one.items()})
    energy = (
        f"{cpu_seconds * watts / 3600:.3g} Wh, estimated as CPU time at {watts:g} W a core. "
        "It covers the simulation, not a quantum device."
    )
    rows: list[list[Cell]] = [
        ["Hardware", "; ".join(sorted(set(hardware)))],
        ["Versions", ", ".join(f"{name} {version}" for name, version in packages)],
        ["CPU time", f"{cpu_seconds:,.1f} s"],
        ["Energy", energy],
    ]
    return [Heading("Versions, hardware and energy"), Table("Environment", ["Item", "Value"], rows)]


def html_element(block: Block) -> str:
    """Return a block as HTML, in which its text stays text."""
    if isinstance(block, Heading):
        return f"<h2>{html.escape(block.text)}</h2>"
    if isinstance(block, Table):
        return f"<div>{block.html()}</div>"
    if isinstance(block, Picture):
        caption, data = html.escape(block.caption), base64.b64encode(block.png).decode()
        image = f'<img alt="{caption}" src="data:image/png;base64,{data}">'
        return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"
    return f"<p>{html.escape(block)}</p>"
