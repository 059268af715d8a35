"""The tables that end `qgt train` and `qgt evaluate`."""

from collections.abc import Mapping
from typing import Any

from qgt.workbench.terminal import show, show_table

__all__ = ["show_result"]

_COSTS = ("circuits", "shots", "qubits", "two_qubit_gates")


def show_result(result: Mapping[str, Any]) -> None:
    """Show the test score, beside the Bayes limit where it is known, and the quantum bill."""
    scores = {"Model": result["test"], "Bayes limit": result["bayes"]}
    show_table(
        [f"Test ({result['examples']['test']:,} examples)", "Loss", "Accuracy", "Perplexity"],
        [
            [name, f"{s['loss']:.4f}", f"{s['accuracy']:.2%}", f"{s['perplexity']:.4g}"]
            for name, s in scores.items()
            if s
        ],
        numbers=True,
    )
    if result["bayes"] and result["test"]["accuracy"] > result["bayes"]["accuracy"]:
        show("The limit is an expectation: a finite test split can land above it by chance.")
    show("")
    bill = result["bill"]
    if bill["circuits"]:
        stages = [*bill["stages"].items(), ("Total", bill)]
        show_table(
            ["Bill", "Circuits", "Shots", "Qubits", "2-qubit gates"],
            [[name, *(f"{costs[key]:,}" for key in _COSTS)] for name, costs in stages],
            numbers=True,
        )
        mode = "with shots" if bill["shots"] else "exactly"
        gradients = f"; gradients: {', '.join(bill['gradients'])}" if bill["gradients"] else ""
        show(f"\nCircuits ran {mode} on {', '.join(bill['backends'])}{gradients}.")
    else:
        show("No circuits ran.")
    if result["emulated"]:
        show(f"Emulated in closed form: {', '.join(result['emulated'])}.")
