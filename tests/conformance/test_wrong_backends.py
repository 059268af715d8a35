"""Backends that are wrong on purpose. Each must fail the check that is meant to catch it."""

import attrs
import pytest
import torch

from qgt import Backend, Circuit, Expectations, Probabilities, Statevector
from qgt.circuit import BASIS
from qgt.execution import Capabilities, Runner, sample
from qgt_conformance import check_backend


class Right(Backend):
    """`native`, with a hook for each thing that a translation to an SDK can get wrong."""

    capabilities = Capabilities(
        operations=BASIS | {"SWAP", "controlled", "multiplexed"},
        measurements={"Statevector", "Probabilities", "Expectations"},
        shots=True,
        seeding=True,
        gradients=("adjoint",),
    )

    def execute(self, job):
        steps = [step for op in job.circuit.operations if (step := self.translate(op))]
        circuit, measurement = Circuit(job.circuit.qubits, steps), self.ask(job.measurement)
        exact = attrs.evolve(job, circuit=circuit, measurement=measurement, shots=None)
        result = self.answer(Runner().backend.execute(exact), job)
        return result if job.shots is None else self.draw(result, job.shots, job.seed)

    def translate(self, op):
        return op

    def ask(self, measurement):
        return measurement

    def answer(self, result, job):
        return result

    def draw(self, chances, shots, seed):
        return sample(chances, shots, seed)


class ReversedBits(Right):
    def answer(self, result, job):
        if job.measurement != Statevector():
            return result
        axes = range(job.circuit.qubits, 0, -1)
        return result.unflatten(1, [2] * len(axes)).permute(0, *axes).flatten(1)


class NegatedAngle(Right):
    def translate(self, op):
        return op.inverse() if op.name == "RZ" else op


class DroppedPhase(Right):
    def translate(self, op):
        return None if op.label == "GlobalPhase" and not op.index else op


class PhaseAsRZ(Right):
    def translate(self, op):
        return attrs.evolve(op, name="RZ") if op.label == "Phase" else op


class ClosedControls(Right):
    def translate(self, op):
        return attrs.evolve(op, controls=[(qubit, 1) for qubit, _ in op.controls])


class OneBadPlacement(Right):
    def translate(self, op):
        return None if (op.name, op.controls, op.targets) == ("X", ((1, 1),), (3,)) else op


class ReversedIndex(Right):
    def translate(self, op):
        return attrs.evolve(op, index=op.index[::-1])


class DroppedSmallAngles(Right):
    def translate(self, op):
        return None if op.parameters == (1e-4,) else op


class ElidedSwap(Right):
    def translate(self, op):
        return None if op.label == "SWAP" else op


class InversePermutation(Right):
    def ask(self, measurement):
        if not isinstance(measurement, Probabilities):
            return measurement
        ordered = sorted(measurement.qubits)
        return Probabilities([ordered[measurement.qubits.index(qubit)] for qubit in ordered])


class ReversedPaulis(Right):
    def ask(self, measurement):
        if not isinstance(measurement, Expectations):
            return measurement
        return Expectations([word[::-1] for word in measurement.paulis])


class IgnoredFlags(Right):
    capabilities = attrs.evolve(Right.capabilities, flags=True)

    def ask(self, measurement):
        return attrs.evolve(measurement, flags=()) if measurement.flags else measurement


class SinglePrecision(Right):
    def answer(self, result, job):
        return result.to(torch.complex64 if result.is_complex() else torch.float32)


class FirstRowOnly(Right):
    def answer(self, result, job):
        return result[:1].expand_as(result)


class NotANumber(Right):
    def answer(self, result, job):
        return result * torch.nan


class ZeroGradient(Right):
    def answer(self, result, job):
        return result.detach()


class IgnoredShots(Right):
    def draw(self, chances, shots, seed):
        return chances


class RoundedShots(Right):
    def draw(self, chances, shots, seed):
        return (chances * shots).round() / shots


class FewerShots(Right):
    def draw(self, chances, shots, seed):
        return sample(chances, min(shots, 1000), seed)


class OneSeedForAllRows(Right):
    def draw(self, chances, shots, seed):
        return torch.cat([sample(row, shots, seed) for row in chances.split(1)])


class FixedSeed(Right):
    def draw(self, chances, shots, seed):
        return sample(chances, shots, 0)


class IgnoredSeed(Right):
    def draw(self, chances, shots, seed):
        return sample(chances, shots, None)


class Unpicklable(Right):
    def __init__(self):
        self.simulator = lambda: None


class Crashing(Right):
    def translate(self, op):
        raise NotImplementedError("Not supported")


class Sampler(Right):
    """What hardware offers."""

    capabilities = Capabilities(measurements=(), shots=True, max_qubits=5)


class NegatedSampler(NegatedAngle):
    capabilities = Sampler.capabilities


WRONG = {
    ReversedBits: "circuits.idle_qubits",
    NegatedAngle: "gates.RZ",
    DroppedPhase: "gates.global_phase",
    PhaseAsRZ: "gates.Phase",
    ClosedControls: "gates.H",
    OneBadPlacement: "gates.X",
    ReversedIndex: "gates.multiplexed",
    DroppedSmallAngles: "gates.small_angles",
    ElidedSwap: "circuits.trailing_swap",
    InversePermutation: "measurements.marginals",
    ReversedPaulis: "measurements.paulis",
    IgnoredFlags: "measurements.flags",
    SinglePrecision: "circuits.random",
    FirstRowOnly: "gates.symbols",
    NotANumber: "circuits.empty",
    ZeroGradient: "gradients.own_methods",
    IgnoredShots: "shots.whole_counts",
    RoundedShots: "shots.independent_rows",
    FewerShots: "shots.independent_rows",
    OneSeedForAllRows: "shots.independent_rows",
    FixedSeed: "shots.fresh_draws",
    IgnoredSeed: "shots.seeding",
    Unpicklable: "model.copies",
    Crashing: "model.training_step",
    NegatedSampler: "gates.RZ",
}


def test_the_backend_that_they_alter_passes():
    assert check_backend(Right())


@pytest.mark.parametrize(("backend", "check"), WRONG.items(), ids=[cls.__name__ for cls in WRONG])
def test_a_wrong_backend_fails(backend, check):
    report = check_backend(backend(), only=check)
    assert not report
    assert check in report.failures


def test_declared_limits_excuse_checks_and_gates_are_still_sampled():
    report = check_backend(Sampler())
    status = {result.check: result.status for result in report.results}
    assert report
    assert status["gates.RZ"] == status["shots.distribution"] == "pass"
    for check in ("gates.global_phase", "shots.seeding", "shots.far_qubits", "model.copies"):
        assert status[check] == "unsupported"
