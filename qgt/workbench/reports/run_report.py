"""The report of one training run, with its model card."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qgt.errors import DataError
from qgt.model import Combiner, Transformer
from qgt.registry import COMPONENT_SLOTS
from qgt.workbench.data import load_splits
from qgt.workbench.folders import reading
from qgt.workbench.reports.figures import Picture, heat_maps
from qgt.workbench.reports.page import Block, Heading, provenance
from qgt.workbench.reports.tables import Cell, Table
from qgt.workbench.runs import Run, open_run, read_manifest

_PLOTS = {"loss.png": "Loss by step.", "classes.png": "Precision, recall and confusion by class."}
_COSTS = ("circuits", "gradient_circuits", "shots", "qubits", "two_qubit_gates", "depth")
_MOST_TOKENS, _MOST_MAPS = 32, 16


def run_blocks(folder: Path, watts: float) -> tuple[str, list[Block]]:
    """Return the title and the blocks of a run's report. No circuit leaves this machine."""
    manifest = read_manifest(folder)
    run = open_run(folder, {"backend": {"name": "native", "gradient": None}})
    with reading(folder / "metrics.json") as path:
        result = json.loads(path.read_bytes())
        plots = [(folder / name, caption) for name, caption in _PLOTS.items()]
        hardware, seconds = manifest["hardware"], result["cpu_seconds"]
        blocks: list[Block] = [
            Heading("Result"),
            _scores(result),
            *result["warnings"],
            *(Picture(caption, png.read_bytes()) for png, caption in plots if png.exists()),
            Heading("Model card"),
            _card(run, result),
            Heading("The bill"),
            _bill(result["bill"]),
            *provenance([manifest["versions"]], [hardware], seconds, watts),
        ]
    blocks[-2:-2] = [Heading("Attention"), _attention(run)]
    return f"{run.config.preset} on {Path(run.source).name}", blocks


def _scores(result: Mapping[str, Any]) -> Table:
    floor = "majority class" if "classes" in result else "unigram model"
    named = {"this model": result["test"], floor: result["floor"], "Bayes limit": result["bayes"]}
    rows = [[name, *map(score.get, result["test"])] for name, score in named.items() if score]
    title = f"Test scores on {result['examples']['test']:,} examples, from one seed"
    return Table(title, ["model", *result["test"]], rows)


def _card(run: Run, result: Mapping[str, Any]) -> Table:
    model, classes, bill = run.config.model, run.vocabulary.classes, result["bill"]
    task = f"sorting inputs into {', '.join(classes)}" if classes else "predicting the next token"
    sizes = ", ".join(f"{count:,} {name}" for name, count in result["examples"].items())
    counts = " and ".join(f"{count:,} {kind}" for kind, count in result["parameters"].items())
    mode = ("with shots" if bill["shots"] else "exactly") + (
        " under noise" if bill["noise"] else ""
    )
    if run.config.noise.trajectories:
        mode += f", sampled in {run.config.noise.trajectories:,} trajectories,"
    limits = [
        f"It sees {model.context} tokens at a time, and inherits the biases of its data.",
        "It was tested on one split with one seed; qgt compare sets it against classical models.",
        f"Its circuits ran {mode} on {', '.join(bill['backends'])}." if bill["circuits"] else "",
        f"Emulated in closed form: {', '.join(result['emulated'])}." if result["emulated"] else "",
        "Simulator only: its gradients were exact and not billed." * bill["simulator_only"],
        "No quantum advantage is claimed.",
    ]
    rows: list[list[Cell]] = [
        ["Data source", f"{Path(run.source).name}: {sizes} examples"],
        ["Intended use", f"Research on {task}. Not for decisions about people."],
        ["Size", f"width {model.d_model}, heads {model.heads}, layers {model.layers}"],
        ["Parameters", counts],
        ["Components", ", ".join(f"{s} {getattr(model, s)['name']}" for s in COMPONENT_SLOTS)],
        ["Training", ", ".join(f"{k} {v}" for k, v in run.config.as_dict()["train"].items())],
        ["Limits", " ".join(filter(None, limits))],
    ]
    return Table("Model card", ["Item", "Value"], rows)


def _bill(bill: Mapping[str, Any]) -> Block:
    if not bill["circuits"]:
        return "No circuits ran."
    keys = (*_COSTS, "success_probability")
    stages = {**bill["stages"], "total": bill}
    rows = [[name, *map(stage.get, keys)] for name, stage in stages.items()]
    return Table("Circuits of training and testing", ["stage", *keys], rows)


def _attention(run: Run) -> Block:
    try:
        example = load_splits(run.config, run.vocabulary).test.inputs[0, :_MOST_TOKENS]
    except DataError as error:
        return f"There is no attention map, because the data cannot be read. {error}"
    if example.is_floating_point():
        tokens = [str(place + 1) for place in range(len(example))]
    else:
        example = example[[token != run.vocabulary.padding_id for token in example.tolist()]]
        tokens = [repr(run.vocabulary.tokens[token])[1:-1] for token in example.tolist()]
    if not tokens or not (maps := _weights(run.model, example)):
        return "This model gives no attention map."
    return heat_maps(
        maps, tokens, "Softmax weights on the first test example, simulated on native."
    )


@torch.no_grad()
def _weights(model: Transformer, example: Tensor) -> dict[str, np.ndarray]:
    maps: dict[str, np.ndarray] = {}

    def record(combiner: Any, arguments: Any) -> None:
        scores, keep, _ = arguments
        weights = (scores.at(keep > 0) + keep.float().log()).softmax(-1).nan_to_num()
        layer = combiner.site.runner.stage.partition(".")[0]
        maps.update({f"{layer}, head {n}": w.numpy() for n, w in enumerate(weights[0], start=1)})

    for module in model.modules():
        if isinstance(module, Combiner):
            module.register_forward_pre_hook(record)
    torch.manual_seed(0)
    model(example[None])
    return dict(list(maps.items())[:_MOST_MAPS])
