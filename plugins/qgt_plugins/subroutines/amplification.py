"""Amplitude amplification of the part of an encoded vector where all flags read 0."""

import functools
import math

import attrs
import torch

from qgt import Circuit, Encoded, Input, Probabilities, ops
from qgt.execution import Runner


def amplified(x: Encoded, rounds: int, runner: Runner) -> Encoded:
    """Return the same vectors with a higher chance of success, and a scale smaller to match.

    r rounds turn a success amplitude sin(t) into sin((2r + 1) t). One more circuit measures t,
    which gives the new scale. Rounds that would overshoot are turned off for that row.
    """
    passing = Probabilities((), flags=x.flags)
    chance = runner.run(x.circuit, passing, x.inputs, where=x.scale != 0)  # (..., 1)
    angle = chance.detach().clamp(0, 1).sqrt().arcsin()
    helps = angle * torch.arange(1, rounds + 1).to(angle) < math.pi / 4  # (..., rounds)
    # A round also negates the state, so the gain is (-1)^r sin((2r + 1) t) / sin(t).
    earlier = later = gain = torch.ones_like(chance)
    for on in helps.split(1, -1):
        earlier, later = later, (4 * chance - 2) * later - earlier
        gain = torch.where(on, later, gain)
    return attrs.evolve(
        x,
        circuit=_circuit(x.circuit, x.flags, rounds, len(x.inputs)),
        inputs=(*x.inputs, helps.to(angle) * math.pi),
        scale=x.scale / gain.squeeze(-1),
    )


@functools.lru_cache(maxsize=64)
def _circuit(circuit: Circuit, flags: tuple[int, ...], rounds: int, group: int) -> Circuit:
    good, start = dict.fromkeys(flags, 0), dict.fromkeys(range(circuit.qubits), 0)
    undo, result = circuit.inverse(), circuit
    for phase in map(ops.GlobalPhase, (Input(turn, group) for turn in range(rounds))):
        result = result.then(phase.controlled(good), undo, phase.controlled(start), circuit)
    return result
