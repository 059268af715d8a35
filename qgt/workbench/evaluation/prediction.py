"""A trained run's answers to new inputs."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor

from qgt.dataset import Vocabulary
from qgt.errors import DataError
from qgt.execution import Bill
from qgt.model import Transformer, emulated
from qgt.workbench.evaluation.scoring import batches
from qgt.workbench.monitor import SILENT, Monitor
from qgt.workbench.reading.columns import is_number
from qgt.workbench.reading.encoding import encode
from qgt.workbench.reading.images import read_images
from qgt.workbench.reading.rows import Rows, text_rows
from qgt.workbench.reading.sources import read
from qgt.workbench.rehearsal import rehearse
from qgt.workbench.runs import Run

_NEXT_TOKENS = 5


def predict(run: Run, inputs: Sequence[str] | Path, monitor: Monitor = SILENT) -> dict[str, Any]:
    """Return each input's class probabilities or, from a language model, its likeliest next tokens.

    Args:
        inputs: The path of a file or folder of inputs; or texts, paths of images, or rows of
            numbers, as the model takes.
    """
    vocabulary = run.vocabulary
    rows = _read(run, inputs) if isinstance(inputs, Path) else _given(vocabulary, inputs)
    if vocabulary.classes:
        encoded, notes = encode(rows, vocabulary, run.model.context)
        work = [encoded[places] for places in batches(encoded)]
    else:
        work, notes = _prompts(rows, vocabulary, run.model.context)
    for note in (*rows.notes, *notes):
        monitor.note(note)
    rehearse(run, lambda model: _probabilities(model, work, SILENT), monitor)
    with Bill() as bill, torch.random.fork_rng(devices=[]):
        torch.manual_seed(run.config.train.seed)
        probabilities = _probabilities(run.model, work, monitor)
    names = vocabulary.classes or vocabulary.tokens
    chances, places = probabilities.topk(len(vocabulary.classes) or min(_NEXT_TOKENS, len(names)))
    predictions = []
    for at, (row, order) in enumerate(zip(chances.tolist(), places.tolist(), strict=True)):
        ranked = {names[place]: chance for place, chance in zip(order, row, strict=True)}
        predictions.append(_origin(rows, at) | {"label": names[order[0]], "probabilities": ranked})
    return {"predictions": predictions, "bill": bill.as_dict(), "emulated": emulated(run.model)}


def encode_one(text: str, vocabulary: Vocabulary, context: int) -> Tensor:
    """Return what a model takes for a text, the path of an image or a row of numbers."""
    if vocabulary.codes or vocabulary.scaling:
        return encode(_given(vocabulary, [text]), vocabulary, context)[0][0]
    return vocabulary.encode(text)


def _read(run: Run, path: Path) -> Rows:
    config, scaling = attrs.evolve(run.config.data, task=None), run.vocabulary.scaling
    rows = read(path, config, part="test", labels=False)
    if scaling and rows.kind == "features" and rows.inputs.shape[1:] == (len(scaling.mean) + 1,):
        return rows if rows.columns and scaling.names else read(path, config, part="test")
    return rows


def _given(vocabulary: Vocabulary, inputs: Sequence[str]) -> Rows:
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
    if vocabulary.classes:
        return text_rows(inputs, notes=notes)
    return Rows("texts", np.array(inputs, object), notes=notes)


def _prompts(rows: Rows, vocabulary: Vocabulary, context: int) -> tuple[list[Tensor], list[str]]:
    if rows.kind != "texts":
        raise DataError(f"This model takes texts, not {rows.kind}. Give it texts.")
    prompts = [vocabulary.encode(text)[None, -context:] for text in rows.inputs]
    if not all(prompt.numel() for prompt in prompts):
        raise DataError("An input is empty. Give a text to continue.")
    count = sum(prompt[0].tolist().count(vocabulary.unknown_id) for prompt in prompts)
    return prompts, [f"Tokens read as <unk>: {count:,}."] if count else []


def _probabilities(model: Transformer, work: Sequence[Tensor], monitor: Monitor) -> Tensor:
    device, found = next(model.parameters()).device, []
    with torch.no_grad():
        for done, batch in enumerate(work, 1):
            logits = model(batch.to(device)).cpu().double()
            found.append((logits if model.classes else logits[:, -1]).softmax(-1))
            monitor.progress("Predicting", done, len(work))
    return torch.cat(found)


def _origin(rows: Rows, at: int) -> dict[str, Any]:
    line = rows.lines[at] if rows.lines else None
    name = rows.names[at] if rows.names else f"line {line}" if line else f"row {at}"
    return {"input": rows.inputs[at] if rows.kind == "texts" else name, "line": line}
