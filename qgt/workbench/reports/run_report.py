"""The report of one training run, with its model card."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qgt.errors import DataError, LimitError
from qgt.registry import COMPONENT_SLOTS
from qgt.workbench.display.figures import Picture
from qgt.workbench.display.images import render
from qgt.workbench.display.page import Block, Heading, provenance
from qgt.workbench.display.scores import score_table
from qgt.workbench.display.tables import Cell, Table
from qgt.workbench.display.text import caveats, manner
from qgt.workbench.evaluation.attention import head_maps
from qgt.workbench.folders import reading
from qgt.workbench.run_files import METRICS, read_manifest, read_run_config
from qgt.workbench.runs import Run, open_run
from qgt.workbench.training.gradients import warning

_COSTS = ("circuits", "gradient_circuits", "shots", "qubits", "two_qubit_gates", "depth")


def run_blocks(folder: Path, watts: float) -> tuple[str, list[Block]]:
    """Return the title and the blocks of a run's report. No circuit leaves this machine."""
    manifest = read_manifest(folder)
    wide = read_run_config(folder).backend.name == "mps"
    run = open_run(folder, {} if wide else {"backend": {"name": "native", "gradient": None}})
    result = run.result
    with reading(folder / METRICS):
        hardware, seconds = manifest["hardware"], result["cpu_seconds"]
        blocks: list[Block] = [
            Heading("Result"),
            score_table(result),
            *map(warning, result["warnings"]),
            *(Picture(str(plot.get_label()), render(plot)) for plot in run.plots().values()),
            Heading("Model card"),
            _card(run, result),
            Heading("The bill"),
            _bill(result["bill"]),
            *provenance([manifest["versions"]], [hardware], seconds, watts),
        ]
    blocks[-2:-2] = [Heading("Attention"), _attention(run)]
    return f"{run.config.preset} on {Path(run.source).name}", blocks


def _card(run: Run, result: Mapping[str, Any]) -> Table:
    model, bill = run.config.model, result["bill"]
    sizes = ", ".join(f"{count:,} {name}" for name, count in result["examples"].items())
    counts = " and ".join(f"{count:,} {kind}" for kind, count in result["parameters"].items())
    mode = manner(bill) + (" under noise" if bill["noise"] else "")
    if run.config.noise.trajectories:
        mode += f", sampled in {run.config.noise.trajectories:,} trajectories,"
    limits = [
        f"It sees {model.context} tokens at a time, and inherits the biases of its data.",
        "It was tested on one split with one seed; qgt compare sets it against classical models.",
        f"Its circuits ran {mode} on {', '.join(bill['backends'])}." if bill["circuits"] else "",
        *caveats(result),
        "No quantum advantage is claimed.",
    ]
    rows: list[list[Cell]] = [
        ["Data source", f"{Path(run.source).name}: {sizes} examples"],
        ["Intended use", f"Research on {run.task.purpose}. Not for decisions about people."],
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
        example = run.test_examples()[0].inputs[0]
        return head_maps(run.task, run.model, example) or "This model gives no attention map."
    except DataError as error:
        return f"There is no attention map, because the data cannot be read. {error}"
    except LimitError as error:
        return f"There is no attention map, because the model cannot be simulated. {error}"
