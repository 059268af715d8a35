"""`qgt compare`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from qgt.config import read_config
from qgt.workbench.commands import flags, terminal


def compare(
    source: Annotated[
        str, typer.Argument(metavar="PRESET|FILE.toml", help="A preset or a config file.")
    ] = "tiny",
    data: flags.Data = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="PRESET|FILE.toml", help="Compare with this, not with the twins."),
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", min=2, help="How many paired seeds.")] = 5,
    rates: Annotated[
        list[float] | None,
        typer.Option(
            "--lr",
            metavar="RATE",
            help="A rate for every model to try. May be repeated. By default 1 and 4 x train.lr.",
        ),
    ] = None,
    out: flags.ResultsFolder = None,
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
    backend: flags.Backend = None,
    shots: flags.Shots = None,
    settings: flags.Settings = None,
    as_json: flags.Json = False,
) -> None:
    """Compare a config with its classical twins, an unentangled control and a simple floor."""
    overrides = flags.overrides(settings, backend, shots, data)
    config = read_config(source, overrides)

    from qgt.workbench.comparison.rivals import comparison, opponent
    from qgt.workbench.comparison.verdict import Judgement
    from qgt.workbench.data import load_splits
    from qgt.workbench.display.page import WATTS, write_report
    from qgt.workbench.studies.running import run_study

    other = None if against is None else opponent(against, config, overrides)
    first, lr = config.train.seed, config.train.lr
    splits = load_splits(config)
    names = " against ".join(Path(name).stem for name in (source, against) if name)
    plan = comparison(
        names, config, other, range(first, first + seeds), rates or [lr, 4 * lr], splits.vocabulary
    )
    folder = out or Path("runs", re.sub(r"\W+", "-", f"compare {plan.title}"))
    with terminal.progress_bar() as monitor:
        for note in splits.notes:
            monitor.note(note)
        stored = run_study(
            plan, folder, kind="comparison", workers=workers, scheduler=scheduler, monitor=monitor
        )
    judgement = Judgement(stored)
    report = write_report(folder, stored.title, judgement.blocks(WATTS))
    if as_json:
        terminal.show_json(judgement.as_dict() | {"report": str(report)})
        return
    for table in (judgement.table(), judgement.bill()):
        terminal.show(f"\n{table.title}")
        terminal.show_table(table.header, table.texts(intervals=False), numbers=True)
    terminal.show(
        "\n".join(["", *judgement.notes, f"Report, with intervals: {report}", judgement.verdict()])
    )
