"""Run what a study's folder lacks."""

import contextlib
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from qgt.errors import ConfigError
from qgt.workbench.folders import write
from qgt.workbench.monitor import SILENT, Monitor
from qgt.workbench.studies import store
from qgt.workbench.studies.definition import Study
from qgt.workbench.studies.summary import all_runs, describe
from qgt.workbench.studies.trials import plan_trials
from qgt.workbench.studies.workers import run_locally, run_on_cluster


def run_study(
    study: Study,
    folder: Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    kind: str = "study",
    workers: int | None = None,
    scheduler: str | None = None,
    monitor: Monitor = SILENT,
) -> store.Stored:
    """Run each trial that has no stored result, failed ones included, and store each at once."""
    if workers and scheduler:
        raise ConfigError("Give --workers or --scheduler, not both: a cluster has its own workers.")
    trials, notes = plan_trials(study, overrides or {})
    with store.claim(folder, study.title):
        trials = store.recognize(folder, trials)
        if dropped := store.dropped(folder, trials):
            monitor.note(
                f"{dropped} finished runs in {folder} had other settings, and leave its tables. "
                "They stay stored: the earlier command brings them back without running them."
            )
        store.save_plan(folder, kind, study, trials, notes)
        missing = [trial for trial in trials if not store.succeeded(folder, trial)]
        for note in (*notes, f"{len(trials)} runs, of which {len(missing)} are still to do."):
            monitor.note(note)
        invalid = [(trial, {"error": trial.error}) for trial in missing if trial.error]
        valid = [trial for trial in missing if not trial.error]
        if scheduler and valid:
            outcomes = run_on_cluster(valid, scheduler)
        else:
            outcomes = run_locally(valid, workers or torch.get_num_threads())
        try:
            with contextlib.closing(outcomes):
                for done, (trial, outcome) in enumerate(itertools.chain(invalid, outcomes), 1):
                    store.save_outcome(folder, trial, outcome)
                    name = describe([trial.part, *trial.point.values(), f"seed {trial.seed}"])
                    state = f"failed: {outcome['error']}" if "error" in outcome else "done"
                    monitor.note(f"[{done}/{len(missing)}] {name}: {state}")
                    monitor.progress("Runs", done, len(missing))
        finally:
            stored = store.open_study(folder)
            write(folder, {"results.csv": all_runs(stored).csv().encode(errors="replace")})
    return stored
