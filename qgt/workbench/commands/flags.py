"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer

from qgt.config import parse_overrides

__all__ = ["Backend", "Json", "RunFolder", "Settings", "Shots", "overrides"]

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `qgt train` wrote.")]
Backend = Annotated[str | None, typer.Option(metavar="NAME", help="Where circuits run.")]
Shots = Annotated[
    int | None, typer.Option(metavar="N", help="Sample each circuit N times instead of exactly.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Set a config key. May be repeated."),
]
Json = Annotated[bool, typer.Option("--json", help="Write one JSON value to stdout.")]


def overrides(
    settings: list[str] | None, backend: str | None, shots: int | None, data: str | None = None
) -> dict[str, Any]:
    """Return the nested config table that the options amount to. A named option beats --set."""
    named = {"backend.name": backend, "backend.shots": shots, "data.source": data}
    return parse_overrides(settings or [], {k: v for k, v in named.items() if v is not None})
