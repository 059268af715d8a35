"""`qgt resources`."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from qgt.workbench.commands import flags, terminal

_FORWARD = {
    "qubits": "Qubits",
    "depth": "Depth",
    "circuits": "Circuits",
    "two_qubit_gates": "2-qubit\ngates",
    "success_probability": "Success",
    "shots_needed": "Shots\nneeded",
}
_STEP = {key: _FORWARD[key] for key in ("circuits", "two_qubit_gates", "shots_needed")}
_BESIDE = {
    "two_qubit_gates": "As built",
    "oracle_gates": "With oracles",
    "routed_two_qubit_gates": "Routed",
    "routed_depth": "Routed depth",
}


def resources(
    source: flags.Source = "tiny",
    epsilon: Annotated[
        float, typer.Option(metavar="E", help="The error allowed in each number that is read.")
    ] = 0.05,
    delta: Annotated[
        float, typer.Option(metavar="P", help="The chance allowed of a larger error.")
    ] = 0.01,
    oracles: Annotated[
        bool, typer.Option("--oracles", help="Also count with the oracles of Theorem 6.1.")
    ] = False,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="Also count after routing to this device.")
    ] = None,
    backend: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The backend that knows --device. By default, qiskit."),
    ] = None,
    prompt: flags.Prompt = None,
    shots: flags.Shots = None,
    data: Annotated[
        str | None, typer.Option(metavar="NAME|PATH", help="The data that sets the vocabulary.")
    ] = None,
    settings: flags.Settings = None,
    as_json: flags.Json = False,
) -> None:
    """Count what a model would cost on quantum hardware, at any size."""
    from qgt.execution.backend import make_backend
    from qgt.workbench.costing import resources as counting
    from qgt.workbench.costing.subject import open_subject

    target = None
    if device is not None:
        _, target = make_backend({"name": backend or "qiskit", "device": device})
    elif backend is not None:
        make_backend(backend)
        terminal.say("The counts are the same on every backend. --device adds those after routing.")
    subject = open_subject(source, flags.overrides(settings, None, shots, data), prompt)
    result = counting.resources(
        subject, epsilon=epsilon, delta=delta, oracles=oracles, device=target
    )
    if as_json:
        terminal.show_json(result | {"device": device})
        return
    if result["bill"]["circuits"]:
        _show_circuits(result, device)
    else:
        terminal.show("This model runs no circuits.")
    _show_model(result)


def _show_circuits(result: Mapping[str, Any], device: str | None) -> None:
    forward, step = result["forward"], result["training_step"]
    terminal.show(f"One forward pass of {result['tokens']:,} tokens")
    _table(forward, _FORWARD)
    terminal.show(f"One training step of {step['batch_size']:,} sequences, by {step['gradient']}")
    _table(step, _STEP)
    beside = {key: title for key, title in _BESIDE.items() if key in forward["total"]}
    if len(beside) > 1:
        terminal.show("Two-qubit gates of the forward pass" + (f", on {device}" if device else ""))
        _table(forward, beside)
    total = forward["total"]
    terminal.show(
        f"The shots needed put each number within {result['epsilon']:g} with probability "
        f"{1 - result['delta']:.12g}.\nA forward pass sends {total['values_sent']:,} angles and "
        f"reads {total['values_read']:,} numbers."
    )
    if result["bill"]["noise"]:
        terminal.show("They cover sampling, not the bias of noise or read-out mitigation's spread.")
    if total["shots"]:
        terminal.show(f"As configured, it draws {total['shots']:,} shots.")
    if not result["simulated"]:
        terminal.show(
            "Some circuits are too large to simulate, and got random results. What depends on "
            "those is unknown, and a search's count is an estimate."
        )
    if result["emulated"]:
        terminal.show(f"Emulated, and counted as circuits: {', '.join(result['emulated'])}.")


def _show_model(result: Mapping[str, Any]) -> None:
    own, twin, encodings = result["parameters"], result["twin"], result["block_encodings"]
    terminal.show(
        f"Parameters: {own['classical']:,} classical and {own['quantum']:,} in circuits.\n"
        f"Classical twin: {twin['parameters']:,} parameters, {twin['multiply_adds']:,} "
        "multiply-adds in a forward pass."
    )
    if blocks := encodings["blocks"].values():
        alpha = max(block["alpha"] for block in blocks)
        terminal.show(
            f"Block-encoded projections: {len(blocks)}, alpha up to {alpha:.3g}, "
            f"accumulated error at most {encodings['error']:.2g} (appendix B.1)."
        )
    terminal.show(
        f"Corollary A2: {_cell(result['sample_bound'])} training examples, up to unknown constants."
    )
    if bound := result["layer_bound"]:
        terminal.show(
            f"Theorem 6.1, steps a layer with hidden factors as 1: {bound['stated']:,} as stated, "
            f"{bound['corrected']:,} corrected, {bound['classical']:,} classically."
        )


def _table(figures: Mapping[str, Any], columns: Mapping[str, str]) -> None:
    stages = [*figures["stages"].items(), ("Total", figures["total"])]
    rows = [[name, *(_cell(stage[key]) for key in columns)] for name, stage in stages]
    terminal.show_table(["Stage", *columns.values()], rows, numbers=True)
    terminal.show("")


def _cell(value: float | None) -> str:
    if value is None:
        return "unknown"
    if isinstance(value, int) and value < 10**6:
        return f"{value:,}"
    return re.sub(r"e\+0?", "e", f"{value:.3g}")
