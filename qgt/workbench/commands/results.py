"""The tables that end `qgt train` and `qgt evaluate`."""

from collections.abc import Mapping
from typing import Any

from qgt.workbench.commands.terminal import show, show_table
from qgt.workbench.display.text import metric_text, metric_title, named_scores, truncation_note

_MOST_CLASSES = 10
_COSTS = ("circuits", "shots", "qubits", "two_qubit_gates")


def show_result(result: Mapping[str, Any]) -> None:
    """Show the test score beside a trivial floor and any Bayes limit, and the quantum bill."""
    scores, names = named_scores(result, "model"), list(result["test"])
    show_table(
        [f"Test ({result['examples']['test']:,} examples)", *map(metric_title, names)],
        [
            [who[:1].upper() + who[1:], *(metric_text(name, score.get(name)) for name in names)]
            for who, score in scores.items()
        ],
        numbers=True,
    )
    bayes, test = scores.pop("Bayes limit", {}), scores.pop("model")
    for who, score in scores.items():
        if test["loss"] >= score["loss"]:
            show(f"The model's loss is no lower than that of the {who}.")
    if test.get("accuracy", 0) > bayes.get("accuracy", 1):
        show("The limit is an expectation: a finite test split can land above it by chance.")
    if 1 < len(targets := result.get("targets", ())) <= _MOST_CLASSES:
        show("")
        show_table(
            ["Target", *map(metric_title, names[1:])],
            [[t["name"], *(metric_text(name, t.get(name)) for name in names[1:])] for t in targets],
            numbers=True,
        )
    classes = result.get("classes")
    if classes and len(classes) <= _MOST_CLASSES:
        show("")
        numbered = list(enumerate(zip(classes, result["confusion"], strict=True), 1))
        show_table(
            ["True \\ predicted", *(f"#{number}" for number, _ in numbered)],
            [[f"#{number} {kind['name']}", *map(str, row)] for number, (kind, row) in numbered],
            numbers=True,
        )
    show("")
    bill = result["bill"]
    if bill["circuits"]:
        stages = [*bill["stages"].items(), ("Total", bill)]
        show_table(
            ["Bill", "Circuits", "Shots", "Qubits", "2-qubit gates"],
            [[name, *(f"{costs[key]:,}" for key in _COSTS)] for name, costs in stages],
            numbers=True,
        )
        drawn = any(noise["trajectories"] for noise in bill["noise"])
        plain = "approximately" if (truncated := truncation_note(bill)) else "exactly"
        mode = "with shots" if bill["shots"] else "as random trajectories" if drawn else plain
        gradients = f"; gradients: {', '.join(bill['gradients'])}" if bill["gradients"] else ""
        show(f"\nCircuits ran {mode} on {', '.join(bill['backends'])}{gradients}.")
        if truncated:
            show(truncated)
        for device in bill.get("devices", ()):
            show(f"Device: {device}.")
        chances = [(costs["success_probability"], name) for name, costs in bill["stages"].items()]
        if lowest := min((pair for pair in chances if pair[0] is not None), default=None):
            bound = "at least " * bool(bill["noise"])
            show(
                f"Post-selection passes least often in {lowest[1]}: {bound}{100 * lowest[0]:.3g}%."
            )
        for noise in bill["noise"]:
            show(f"Noise: {', '.join(f'{k} {v}' for k, v in noise.items() if _is_set(v))}.")
        if bill["simulator_only"]:
            show("Simulator only: values were sampled, but gradients were exact and not billed.")
    else:
        show("No circuits ran.")
    if own := [f"{s} {n:,}" for s, n in result["stage_shots"].items() if s != "*" and n]:
        show(f"Shots for each circuit: {', '.join(own)}.")
    if result["emulated"]:
        show(f"Emulated in closed form: {', '.join(result['emulated'])}.")


def _is_set(value: Any) -> bool:
    return any(value) if isinstance(value, list) else value not in (None, "none")


def show_robustness(result: Mapping[str, Any]) -> None:
    """Show an evaluation's spread over repeats and its stages' fidelities, if it has them."""
    if spread := result["spread"]:
        show("")
        show_table(
            [f"Over {len(spread['loss']['values'])} repeats", "Mean", "Std", "Lowest", "Highest"],
            [
                [metric_title(key)]
                + [
                    f"{x:.2%}" if key == "accuracy" else f"{x:.4f}"
                    for x in (s["mean"], s["std"], min(s["values"]), max(s["values"]))
                ]
                for key, s in spread.items()
            ],
            numbers=True,
        )
    if result["fidelity"]:
        show("")
        forms = {"fidelity": ".4f", "error": ".1%"}
        show_table(
            ["Against noiseless circuits", "Fidelity", "Relative error"],
            [
                [stage, *("-" if row[k] is None else format(row[k], f) for k, f in forms.items())]
                for stage, row in result["fidelity"].items()
            ],
            numbers=True,
        )
    if extra := result["extra_bill"]:
        show(f"\nThese took {extra['circuits']:,} more circuits and {extra['shots']:,} shots.")
