"""`qgt predict`."""

from pathlib import Path
from typing import Annotated

import typer

from qgt.errors import ConfigError
from qgt.workbench.commands import flags, terminal
from qgt.workbench.display.text import truncation_note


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
    """Give each input's class, its numbers or its next token."""
    if bool(inputs) == (data is not None):
        raise ConfigError("Give either inputs after the run, or --data with a file of them.")
    with terminal.progress_bar() as monitor:
        from qgt.workbench import runs
        from qgt.workbench.evaluation import prediction

        opened = runs.open_run(run, flags.overrides(settings, backend, shots))
        given = data.expanduser() if data else inputs
        answers, result = prediction.predict(opened.task, opened.model, given, monitor)
    if as_json:
        terminal.show_json(result)
        return
    names = [answer["input"] for answer in result["predictions"]]
    rows = zip(names, *answers.columns.values(), strict=True)
    terminal.show_table(["Input", *answers.columns], rows, numbers=False)
    if truncated := truncation_note(result["bill"]):
        terminal.show(truncated)
    if result["emulated"]:
        terminal.show(f"Emulated in closed form: {', '.join(result['emulated'])}.")
