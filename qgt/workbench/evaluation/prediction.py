"""A trained model's answers to new inputs, and what it generates."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import attrs
import numpy as np
import torch
from torch import Tensor

from qgt.errors import DataError
from qgt.execution import Bill
from qgt.model import Transformer, emulated
from qgt.task import Answers, Task
from qgt.workbench.evaluation.scoring import predictor
from qgt.workbench.monitor import SILENT, Monitor
from qgt.workbench.reading.columns import is_number
from qgt.workbench.reading.images import read_images
from qgt.workbench.reading.rows import Rows, text_rows
from qgt.workbench.reading.sources import read
from qgt.workbench.remote import estimate_remote_cost

T = TypeVar("T")


def predict(
    task: Task, model: Transformer, inputs: Any, monitor: Monitor = SILENT
) -> tuple[Answers, dict[str, Any]]:
    """Return the task's answers to raw inputs, and the JSON data of `qgt predict`."""
    rows = input_rows(task, inputs)
    for note in rows.notes:
        monitor.note(note)
    answers, costs = _billed(
        task, model, lambda model, monitor: task.predict(predictor(model, monitor), rows), monitor
    )
    for note in answers.notes:
        monitor.note(note)
    predictions = [_origin(rows, at) | dict(record) for at, record in enumerate(answers.records)]
    return answers, {"predictions": predictions, **costs}


def generate(
    task: Task, model: Transformer, monitor: Monitor = SILENT, **options: Any
) -> dict[str, Any]:
    """Return the JSON data of `qgt generate`. The options go to the task."""
    result, costs = _billed(
        task, model, lambda m, monitor: task.generate(m, monitor.progress, **options), monitor
    )
    return {"prompt": options.get("prompt", ""), **result, **costs}


def encode_one(task: Task, text: str) -> Tensor:
    """Return what a model takes for a text, the path of an image or a row of numbers."""
    return task.encode(input_rows(task, [text]))[0][0]


def input_rows(task: Task, inputs: Any) -> Rows:
    """Read inputs that have no targets: a path, or texts, paths of images or rows of numbers."""
    if isinstance(inputs, Rows):
        return inputs
    return _read(task, inputs) if isinstance(inputs, Path) else _given(task, inputs)


def _billed(
    task: Task, model: Transformer, work: Callable[[Transformer, Monitor], T], monitor: Monitor
) -> tuple[T, dict[str, Any]]:
    """Do work with the run's seed, if a remote device's budget covers it, and give its bill."""
    estimate_remote_cost(task, model.eval(), lambda copy: work(copy, SILENT), monitor)
    with Bill() as bill, torch.random.fork_rng(devices=[]):
        torch.manual_seed(task.config.train.seed)
        result = work(model, monitor)
    return result, {"bill": bill.as_dict(), "emulated": emulated(model)}


def _read(task: Task, path: Path) -> Rows:
    config, scaling = attrs.evolve(task.config.data, task=None), task.vocabulary.scaling
    rows = read(path, config, part="test", labels=False)
    if scaling and rows.kind == "features" and rows.inputs.shape[1:] == (len(scaling.mean) + 1,):
        return rows if rows.columns and scaling.names else read(path, config, part="test")
    return rows


def _given(task: Task, inputs: Sequence[str]) -> Rows:
    vocabulary = task.vocabulary
    if vocabulary.codes:
        return read_images([Path(name) for name in inputs])
    if vocabulary.scaling:
        cells = [re.split(r"[\s,;]+", row.strip()) for row in inputs]
        width = len(vocabulary.scaling.mean)
        if not all(len(row) == width and all(map(is_number, row)) for row in cells):
            raise DataError(
                f"Each input must be {width} numbers with commas between, or use --data."
            )
        return Rows("features", np.array(cells, float), names=inputs)
    files = [text for text in inputs if len(text) < 60 and Path(text).is_file()]
    notes = tuple(f"{name!r} is taken as a text. To read that file, use --data." for name in files)
    if not task.generates:
        return text_rows(inputs, notes=notes)
    return Rows("texts", np.array(inputs, object), notes=notes)


def _origin(rows: Rows, at: int) -> dict[str, Any]:
    line = rows.lines[at] if rows.lines else None
    name = rows.names[at] if rows.names else f"line {line}" if line else f"row {at}"
    return {"input": rows.inputs[at] if rows.kind == "texts" else name, "line": line}
