"""`qgt generate`."""

from typing import Annotated

import typer

from qgt.workbench import terminal
from qgt.workbench.commands import flags

__all__ = ["generate"]


def generate(
    run: flags.RunFolder,
    prompt: Annotated[str, typer.Option(metavar="TEXT", help="The text to continue.")] = "",
    length: Annotated[int, typer.Option(metavar="N", help="How many tokens to add.")] = 200,
    temperature: Annotated[
        float, typer.Option(metavar="T", help="Lower is safer; 0 takes the likeliest token.")
    ] = 1.0,
    top_k: Annotated[
        int | None, typer.Option(metavar="K", help="Draw from the K likeliest tokens only.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="One seed gives one text.")] = 42,
    backend: flags.Backend = None,
    shots: flags.Shots = None,
    settings: flags.Settings = None,
    as_json: flags.Json = False,
) -> None:
    """Write text with a trained run."""
    with terminal.progress_bar() as monitor:
        from qgt.execution import Bill
        from qgt.model import emulated
        from qgt.workbench import generation, rehearsal, runs

        sampling = generation.Sampling(length, temperature, top_k, seed)
        opened = runs.open_run(run, flags.overrides(settings, backend, shots))
        rehearsal.rehearse(
            opened,
            lambda model: generation.generate(model, opened.vocabulary, prompt, sampling),
            monitor,
        )
        with Bill() as bill:
            text = generation.generate(opened.model, opened.vocabulary, prompt, sampling, monitor)
    if as_json:
        costs = {"bill": bill.as_dict(), "emulated": emulated(opened.model)}
        terminal.show_json({"prompt": prompt, "text": text, **costs})
    else:
        terminal.show(text)
