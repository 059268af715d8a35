"""Whole jobs: train a config into a run folder, and evaluate a run. Results are plain JSON data."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from qgt.config import Config
from qgt.dataset import Examples, Score, Splits
from qgt.errors import RunError
from qgt.execution import Bill
from qgt.model import Transformer, emulated, quantum_parameters
from qgt.workbench.building import build_model, resolve, share_shots
from qgt.workbench.data import file_examples, fingerprint, is_named, load_splits, resolve_data
from qgt.workbench.evaluation.metrics import details
from qgt.workbench.evaluation.robustness import examine
from qgt.workbench.evaluation.scoring import score
from qgt.workbench.folders import claim
from qgt.workbench.monitor import SILENT, Monitor
from qgt.workbench.rehearsal import rehearse
from qgt.workbench.reports.plots import class_plots, loss_plot
from qgt.workbench.runs import Run, open_run, save_run
from qgt.workbench.shots import shared_runner
from qgt.workbench.training.checkpoints import Keeper, read_checkpoint
from qgt.workbench.training.gradients import pool
from qgt.workbench.training.loop import ShotPlan, fit
from qgt.workbench.training.resuming import Ledger, finished_result


def train(
    config: Config,
    out: str | Path | None = None,
    *,
    overwrite: bool = False,
    resume: bool = False,
    monitor: Monitor = SILENT,
) -> dict[str, Any]:
    """Train, test and save a model. The result's bill covers validation and testing too.

    With `resume`, take up whatever `out` holds: go on from its checkpoint, return its result if
    it has finished, or start if it holds nothing.
    """
    if resume and (overwrite or out is None):
        raise RunError("--resume goes on with the run in --out. Give --out, and no --overwrite.")
    config, out = resolve(config), None if out is None else Path(out)
    splits, source = load_splits(config), Path(config.data.source)
    torch.manual_seed(config.train.seed)
    model = build_model(config, splits.vocabulary)
    run = Run(config, splits.vocabulary, model, config.data.source, fingerprint(splits.test))
    quantum = sum(p.numel() for p in quantum_parameters(model))
    classical = sum(p.numel() for p in model.parameters()) - quantum

    with claim(out, f"{config.preset}-{source.stem}", overwrite=overwrite, resume=resume) as folder:
        checkpoint = read_checkpoint(folder) if resume else None
        if resume and (done := finished_result(folder, config, checkpoint)):
            monitor.note(f"The run in {folder} has finished already.")
            return {"run": str(folder), **{k: v for k, v in done.items() if k != "history"}}
        if resume and not checkpoint:
            monitor.note(f"{folder} holds no checkpoint, so training starts from the beginning.")
        ledger = Ledger.open(config, splits, checkpoint, monitor)
        sizes = ", ".join(f"{size:,} {name}" for name, size in splits.sizes().items())
        tokens = f"; vocabulary {len(run.vocabulary):,}" if len(run.vocabulary) else ""
        monitor.note(f"Data {source.name}: {sizes} examples; context {model.context}{tokens}.")
        for note in splits.notes:
            monitor.note(note)
        monitor.note(
            f"Model {config.preset}: {classical:,} classical and {quantum:,} circuit parameters."
        )
        if not checkpoint:  # A resumed run has only its budget, as the rest is not simulated.
            rehearse(run, functools.partial(_train_and_test, splits, config), monitor)
        keeper = Keeper(
            folder, config.train.checkpoint_seconds, ledger.as_dict, checkpoint, monitor
        )
        with keeper, ledger.bill as bill:
            history = fit(model, splits, config.train, monitor, keeper=keeper, plan=_plan(run))
            test = _test(run, splits.test, monitor)
            result = _result(run, test, splits.test, splits.bayes, splits.sizes(), bill)
            result |= {
                "parameters": {"classical": classical, "quantum": quantum},
                "steps": history.steps,
                "best_step": history.best_step,
                "stopped_by": history.stopped_by,
                "seconds": ledger.seconds,
                "cpu_seconds": ledger.cpu_seconds,
                "gradients": pool(history.gradients),
                "warnings": history.warnings,
                "changes": ledger.changes,
            }
            curves = {key: getattr(history, key) for key in ("train", "valid", "gradients")}
            extras = {
                "metrics.json": json.dumps(result | {"history": curves}, indent=2).encode(),
                "loss.png": loss_plot(history, f"{config.preset} on {source.name}", splits.bayes),
            }
            if "classes" in result:
                extras["classes.png"] = class_plots(result["classes"], result["confusion"])
            save_run(folder, run, extras, keeper.last.digest if keeper.last else None)
    return {"run": str(folder), **result}


def evaluate(
    folder: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    limit: int | None = None,
    repeats: int | None = None,
    monitor: Monitor = SILENT,
) -> dict[str, Any]:
    """Score a run on its test split, or on all of another file that `data.source` names.

    `limit` keeps only that many of the first examples. Under shots or noise the result also
    holds the spread over `repeats` evaluations, and each stage's fidelity.
    """
    run = open_run(folder, overrides)
    data = resolve_data(run.config.data)
    if is_named(data) or data.source == run.source:
        splits = load_splits(run.config, run.vocabulary)
        examples, bayes, sizes, notes = splits.test, splits.bayes, splits.sizes(), splits.notes
        if fingerprint(examples) != run.test_fingerprint:
            notes += ("This is not the test split that the run was scored on after training.",)
    else:
        examples, notes = file_examples(run.config, run.vocabulary)
        bayes, sizes = None, {"train": 0, "valid": 0}
    for note in notes:
        monitor.note(note)
    examples = Examples(examples.inputs[:limit], examples.targets[:limit])
    rehearse(run, lambda model: [score(model, examples) for _ in range(repeats or 1)], monitor)
    with Bill() as bill:
        test = _test(run, examples, monitor)
    result = _result(run, test, examples, bayes, sizes | {"test": len(examples)}, bill)

    def again(repeat: int) -> dict[str, Any]:
        return _test(run, examples, monitor, repeat).as_dict()

    return {"run": str(folder), **result, **examine(run, examples, result, again, repeats, monitor)}


def _train_and_test(splits: Splits, config: Config, model: Transformer) -> None:
    fit(model, splits, config.train)
    score(model, splits.test)


def _plan(run: Run) -> ShotPlan | None:
    renew = functools.partial(share_shots, run.model, run.config, run.vocabulary)
    follows_weights = run.config.backend.split == "variance"
    return ShotPlan(shared_runner(run.model).stage_shots, renew) if follows_weights else None


def _test(run: Run, examples: Examples, monitor: Monitor, repeat: int = 0) -> Score:
    torch.manual_seed(run.config.train.seed + repeat)  # The first draws what training's test drew.
    label = f"Repeat {repeat + 1}" if repeat else "Testing"
    return score(run.model, examples, functools.partial(monitor.progress, label))


def _result(
    run: Run,
    test: Score,
    examples: Examples,
    bayes: Score | None,
    sizes: dict[str, int],
    bill: Bill,
) -> dict[str, Any]:
    return {
        "test": test.as_dict(),
        "bayes": bayes.as_dict() if bayes else None,
        **details(test, examples, run.vocabulary),
        "examples": sizes,
        "bill": bill.as_dict(),
        "emulated": emulated(run.model),
        "stage_shots": dict(shared_runner(run.model).stage_shots),
    }
