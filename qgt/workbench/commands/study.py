"""`qgt study`."""

from pathlib import Path
from typing import Annotated

import typer

from qgt.errors import QgtError
from qgt.workbench.commands import flags, terminal


def study(
    source: Annotated[
        str, typer.Argument(metavar="NAME|FILE", help="A study from `qgt plugins`, or a TOML file.")
    ],
    out: flags.ResultsFolder = None,
    quick: Annotated[bool, typer.Option("--quick", help="Run the study's short form.")] = False,
    data: flags.Data = None,
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
    backend: flags.Backend = None,
    shots: flags.Shots = None,
    settings: flags.Settings = None,
    as_json: flags.Json = False,
) -> None:
    """Run a grid of configs and seeds. Run it again to do only what is missing."""
    from qgt.workbench.display.page import WATTS, write_report
    from qgt.workbench.display.tables import Table
    from qgt.workbench.studies import summary
    from qgt.workbench.studies.definition import read_study
    from qgt.workbench.studies.running import run_study

    plan = read_study(source, quick=quick)
    folder = out or Path("runs", f"study-{Path(source).stem}{'-quick' * quick}")
    with terminal.progress_bar() as monitor:
        overrides = flags.overrides(settings, backend, shots, data)
        stored = run_study(
            plan, folder, overrides, workers=workers, scheduler=scheduler, monitor=monitor
        )
    blocks = summary.study_blocks(stored, WATTS)
    report = write_report(folder, stored.title, blocks)
    failed = [row.error for row in stored.rows if row.error]
    if len(failed) == stored.planned:
        raise QgtError(f"Every run failed. The first said: {failed[0]}")
    if as_json:
        paths = {"results": str(folder / "results.csv"), "report": str(report)}
        counts = {"runs": stored.planned, "failed": len(failed)}
        terminal.show_json(paths | counts | {"notes": summary.caveats(stored)})
        return
    for block in blocks:
        if isinstance(block, Table) and block.title.endswith((": means", ": limits")):
            terminal.show(f"\n{block.title}")
            terminal.show_table(block.header, block.texts(), numbers=True)
    terminal.show("\n".join(["", *summary.caveats(stored), f"Report: {report}"]))
