"""What the quantum search finds and costs, and amplitude estimation's depth against shots.

Every figure is a count, so it does not depend on the machine. Scores are standard normal.
"""

import argparse

import numpy as np
import torch
from timing import table

import qgt
from qgt_plugins.subroutines.search import Search, search

TARGET = 0.95
SIZES = [2**m for m in range(3, 13)]


def recall(scores, found, k):
    """The share of the true top k that was kept."""
    return found.keep.gather(-1, scores.topk(k).indices).double().mean().item()


def emulate(scores, k, **options):
    """Return the recall, and the mean calls of a query without and with uncomputing charged."""
    found = search(scores, Search(k=k, emulate=True, **options))
    calls = found.calls.double().mean().item()
    return recall(scores, found, k), calls, calls + found.iterations.double().mean().item()


def least_calls(scores, k):
    """Bisect for the budget that just reaches the target, and return its calls."""
    low, high = 1.0, 7.0
    for _ in range(7):
        middle = (low + high) / 2
        reached = emulate(scores, k, budget=middle)[0] >= TARGET
        low, high = (low, middle) if reached else (middle, high)
    return emulate(scores, k, budget=high)[1:]


def scaling(queries):
    for k in (1, 4):
        rows = []
        for n in SIZES:
            scores = torch.randn(queries * (4 if n < 512 else 1), n)
            rows.append([n, *emulate(scores, k)[:2], *least_calls(scores, k)])
        header = [f"Keys, k = {k}", "Recall", "Calls", "Calls for 95%", "with uncomputing"]
        table(header, rows)
        keys, _, *columns = np.array(rows).T
        for name, calls, scan in zip(header[2:], columns, (1, TARGET, TARGET), strict=True):
            exponent = np.polyfit(np.log(keys[keys >= 64]), np.log(calls[keys >= 64]), 1)[0]
            wins = 2 * max(keys[calls >= scan * keys], default=keys[0] / 2)
            print(f"{name}: exponent {exponent:.3f} from 64 keys; beats a scan from {wins:.0f}")
        print()


def circuits(queries):
    for n in (8, 16, 32):
        scores = torch.randn(queries, n)
        with qgt.Bill() as bill:
            found = search(scores, Search(k=2))
        same = search(scores, Search(k=2, emulate=True))
        agree = ((found.keep == same.keep).all(-1) & (found.calls == same.calls)).double().mean()
        calls, gates = found.calls.double().mean().item(), bill.two_qubit_gates / queries
        yield n, recall(scores, found, 2), calls, bill.qubits, gates, agree.item()


def oracles(queries):
    """Eight keys of width 4, scored by the Hadamard test. The bill includes the scorer's."""
    q, k = torch.randn(queries, 1, 1, 4), torch.randn(queries, 1, 8, 4)
    layer, truth = qgt.Attention(4, scorer="hadamard"), q @ k.mT
    choices = {"table": {}} | {
        f"coherent, {bits} bits": {"oracle": "coherent", "bits": bits} for bits in (3, 4, 5)
    }
    with qgt.Bill() as bill:
        layer.scorer(q, k).at(torch.tensor(True))
    yield "none: a scan", 1.0, bill.qubits, bill.two_qubit_gates / queries
    for name, options in choices.items():
        with qgt.Bill() as bill:
            found = search(layer.scorer(q, k), Search(k=1, **options))
        yield name, recall(truth, found, 1), bill.qubits, bill.two_qubit_gates / queries


def estimation(pairs, shots=100, error=0.01):
    """Unit vectors of width 8. The shots for that error follow from the measured variance."""
    torch.manual_seed(0)
    q, k = torch.nn.functional.normalize(torch.randn(2, pairs, 1, 1, 8), dim=-1)
    choices = {"`hadamard`": "hadamard"} | {
        f"`qae`, {bits} bits": {"name": "qae", "bits": bits} for bits in (2, 3, 4, 5, 6)
    }
    for name, choice in choices.items():
        with qgt.Bill() as bill:
            scores = qgt.Attention(8, scorer=choice, shots=shots).scorer(q, k)
            overlaps = scores.at(torch.tensor(True)) * 8**0.5
        needed = round((overlaps - q @ k.mT).square().mean().item() * shots / error**2)
        gates = bill.two_qubit_gates // pairs
        yield name, bill.stages["scorer"].depth, gates, f"{needed:,}", float(needed * gates)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=400, help="queries for each figure")
    queries = parser.parse_args().queries
    torch.manual_seed(0)
    scaling(queries)
    header = ["Keys, as circuits, k = 2", "Recall", "Calls", "Qubits", "CX", "Same as emulated"]
    table(header, circuits(queries // 2))
    table(["Oracle, 8 keys, k = 1", "Recall", "Qubits", "CX"], oracles(queries // 4))
    table(
        ["Scorer", "Depth", "CX", "Shots for an error of 0.01", "CX in all"],
        estimation(4 * queries),
    )


if __name__ == "__main__":
    main()
