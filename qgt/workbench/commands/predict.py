"""`qgt predict`."""

import itertools
from pathlib import Path
from typing import Annotated

import typer

from qgt.errors import ConfigError
from qgt.workbench.commands import flags, terminal

_SHOWN = 5


def predict(
    run: flags.RunFolder,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[INPUT]...", help="Texts, image files, or rows such as 5.1,3.5."),
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Answer each row of this file or folder.")
    ] = None,
    backend: flags.Backend = None,
    shots: flags.Shots = None,
    settings: flags.Settings = None,
    as_json: flags.Json = False,
) -> None:
    """Give the class of each input, or its next token, with probabilities."""
    if bool(inputs) == (data is not None):
        raise ConfigError("Give either inputs after the run, or --data with a file of them.")
    with terminal.progress_bar() as monitor:
        from qgt.workbench import runs
        from qgt.workbench.evaluation import prediction

        opened = runs.open_run(run, flags.overrides(settings, backend, shots))
        result = prediction.predict(opened, data.expanduser() if data else inputs or [], monitor)
    if as_json:
        terminal.show_json(result)
        return
    name = str if opened.vocabulary.classes else repr
    rows = []
    for answer in result["predictions"]:
        likeliest = itertools.islice(answer["probabilities"].items(), _SHOWN)
        chances = ", ".join(f"{name(label)} {chance:.1%}" for label, chance in likeliest)
        rows.append([answer["input"], name(answer["label"]), chances])
    terminal.show_table(["Input", "Answer", "Probabilities"], rows, numbers=False)
    if result["emulated"]:
        terminal.show(f"Emulated in closed form: {', '.join(result['emulated'])}.")
