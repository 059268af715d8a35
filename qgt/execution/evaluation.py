"""Get a measurement's values from a backend, through whatever that backend can do, and bill it."""

import functools
from collections.abc import Callable, Sequence

import attrs
import numpy as np
import torch
from torch import Tensor

from qgt.circuit import Bindings, Circuit, lower, ops
from qgt.devices import in_float64, placed, sent
from qgt.errors import ConfigError
from qgt.execution import readout
from qgt.execution.backend import Backend, Job, described
from qgt.execution.bill import Bill, Charge, open_bills, warn_of_truncation
from qgt.execution.calls import Call
from qgt.execution.folding import fold
from qgt.execution.jobs import masked, submit
from qgt.execution.measurements import Expectations, Measurement, Probabilities, Statevector
from qgt.execution.samples import Samples, check_table, in_chunks
from qgt.execution.settings import Setting, count_settings, means, narrowed, rotated, settings
from qgt.noise import Noise

_NARROW = 10  # The outcomes of this many qubits are always few enough to list.
_NO_QUBITS = Probabilities(())


@attrs.frozen(eq=False, kw_only=True)
class Evaluator:
    """The settings of one call of `run`, kept for its backward pass.

    Attributes:
        calibration_shots: The shots of a read-out calibration, even if the call draws only one.
        generator: The source of each job's seed, if anything is random.
        gradient: The method that differentiates the call, if a gradient is wanted.
        shifted: Whether this evaluates gradient circuits.
        scale: How many times the gates are folded.
        corrections: The read-out calibrations made for this call, by circuit and qubits.
        calibrating: The circuit whose read-out is being calibrated, if any.
        dry: Whether gradient circuits are only billed, and get random results.
        discarded: The weights that truncation dropped from the states that are not yet billed.
    """

    call: Call
    name: str
    backend: Backend
    shots: int | None
    calibration_shots: int | None
    generator: np.random.Generator | None
    gradient: str | None
    bills: tuple[Bill, ...]
    noise: Noise = Noise()  # noqa: RUF009
    shifted: bool = False
    scale: int = 1
    corrections: dict[tuple[Circuit, Probabilities], Tensor] = attrs.Factory(dict)
    calibrating: Circuit | None = None
    dry: bool = False
    discarded: list[Tensor] = attrs.Factory(list)

    def extrapolated(
        self,
        circuit: Circuit,
        measurement: Measurement,
        bindings: Bindings,
        measure: Callable[["Evaluator", Circuit, Measurement, Bindings], Tensor] | None = None,
    ) -> Tensor:
        """Return the rows that `measure` gives, by default a plain call, over all noise scales."""
        measure = measure or Evaluator.__call__
        if not self.noise.gate_by_gate:
            return measure(self, circuit, measurement, bindings)
        lowered = lower(circuit)
        gates, angles = lowered.circuit, lowered.bind(bindings)
        parts = [
            weight * measure(attrs.evolve(self, scale=s), fold(gates, s), measurement, angles)
            for s, weight in self.noise.extrapolation.items()
        ]
        return functools.reduce(torch.add, parts)

    def __call__(self, circuit: Circuit, measurement: Measurement, bindings: Bindings) -> Tensor:
        """Return (rows, numbers a row), and record the batch on the bills."""
        success = None
        if isinstance(measurement, Expectations) and measurement.flags:
            both = self._measure(circuit, _with_identity(measurement), bindings)
            values, success = both[:, :-1], both[:, -1:]
        else:
            values = self._measure(circuit, measurement, bindings)
            success = values if measurement.flags else None
        self.bill(circuit, measurement, bindings, success)
        return values

    def bill(
        self, circuit: Circuit, measurement: Measurement, bindings: Bindings, passed: Tensor | None
    ) -> None:
        """Record a batch. Each row of `passed` adds up to the chance that all flags read 0."""
        discarded = torch.cat(self.discarded) if self.discarded else None
        self.discarded.clear()
        if not self.bills:
            if discarded is not None and not open_bills():
                warn_of_truncation(self.backend.capabilities.bond, discarded)
            return
        rows, call, chance = bindings.rows, self.call, None
        if passed is not None:
            chance = float(passed.detach().sum()) / rows
            chance = 2 * chance - 1 if call.postprocessing.signed else chance
            if call.success is None and not self.shifted:
                call.success = passed.detach().sum(-1)
        charge = Charge(
            call=call,
            backend=self.name,
            circuit=circuit,
            measurement=measurement,
            bindings=bindings,
            circuits=rows * count_settings(measurement),
            shots=self.shots,
            gradient=self.gradient,
            shifted=self.shifted,
            folds=1 if self.calibrating else self.scale,
            calibrating=self.calibrating is not None,
            success=chance,
            noise=self.noise or None,
            capabilities=self.backend.capabilities,
            discarded=discarded,
        )
        for bill in self.bills:
            bill.record(charge)

    def _measure(self, circuit: Circuit, measurement: Measurement, bindings: Bindings) -> Tensor:
        """Under noise every result comes from the outcomes of the measured qubits and flags."""
        if self.shots and isinstance(measurement, Probabilities) and self._is_wide(measurement):
            check_table(bindings.rows, len(measurement.qubits))
            return self._from_samples(circuit, measurement, bindings, Samples.table)
        if self.noise and isinstance(measurement, Probabilities):
            if measurement.flags or not measurement.qubits:
                return self._from_wider(circuit, measurement, bindings)
            outcomes = self._read(circuit, measurement, bindings)
            if not self.noise.calibrates:
                return outcomes
            return readout.corrected(outcomes, self._correction(circuit, measurement))
        can = self.backend.capabilities
        if self.shots is None:
            direct = type(measurement).__name__ in can.measurements
        else:
            direct = isinstance(measurement, Probabilities)
        direct &= not self.noise or isinstance(measurement, Statevector)
        if direct and (can.flags or not measurement.flags) and measurement != _NO_QUBITS:
            return self._execute(circuit, measurement, bindings)
        if isinstance(measurement, Expectations):
            return self._from_probabilities(circuit, measurement, bindings)
        if isinstance(measurement, Probabilities):
            return self._from_wider(circuit, measurement, bindings)
        if not can.measurements:
            raise ConfigError(
                f"{described(self.name, can)} gives samples only. Set shots, as with --shots 1000."
            )
        raise ConfigError(
            f"Backend {self.name!r} gives no exact state vector, which this measurement needs. "
            "Set shots and measure probabilities or expectations, or use a simulator."
        )

    def _read(self, circuit: Circuit, measurement: Probabilities, bindings: Bindings) -> Tensor:
        """Return the outcomes as they are read, errors included."""
        exact = "Probabilities" in self.backend.capabilities.measurements
        get = self._execute if exact or self.shots or self.noise.on_gates else self._from_wider
        outcomes, flips = get(circuit, measurement, bindings), self.noise.flips
        if not any(flips):
            return outcomes
        if self.shots is None or self.generator is None:
            return readout.misread(outcomes, flips)
        return readout.misread_shots(outcomes, flips, self.shots, self.generator)

    def _correction(self, circuit: Circuit, measurement: Probabilities) -> Tensor:
        """Calibrate the measured qubits with two circuits, for each circuit: routing may differ."""
        key = circuit, measurement
        if key not in self.corrections:
            plain = attrs.evolve(
                self,
                shots=self.calibration_shots,
                shifted=False,
                gradient=None,
                calibrating=circuit,
                discarded=[],
            )
            one_row = Bindings((), torch.empty(0, dtype=torch.float64, device="cpu"), ())
            ones = []
            for flipped in ((), measurement.qubits):
                probe = Circuit(circuit.qubits, map(ops.X, flipped))
                if plain.shots and plain._is_wide(measurement):
                    bits = plain._bits(plain._job(probe, measurement, one_row, samples=True))
                    ones.append(bits.cpu().mean(1, dtype=torch.float64))
                else:
                    ones.append(readout.ones(plain._read(probe, measurement, one_row)))
                plain.discarded.clear()  # These states would only dilute the stage's mean.
                plain.bill(probe, measurement, one_row, None)
            self.corrections[key] = readout.correction(torch.cat(ones))
        return self.corrections[key]

    def _from_probabilities(
        self, circuit: Circuit, measurement: Expectations, bindings: Bindings
    ) -> Tensor:
        parts: list[Tensor] = []
        order: list[int] = []
        apart = self.shots is None and self.backend.capabilities.samples  # No shots are shared.
        for setting in narrowed(measurement, _NARROW) if apart else settings(measurement):
            parts.append(self._means(circuit, measurement, setting, bindings))
            order += setting.words
        if len(parts) == 1:
            return parts[0]
        return torch.cat(parts, -1)[:, sent(np.argsort(order), parts[0], torch.int64)]

    def _means(
        self, circuit: Circuit, measurement: Expectations, setting: Setting, bindings: Bindings
    ) -> Tensor:
        """Return the means of one setting's words."""
        turned, read = rotated(circuit, measurement, setting, self.scale)
        if self.shots and self._is_wide(read):
            words = [measurement.paulis[position] for position in setting.words]
            subsets = [[k for k, q in enumerate(read.qubits) if word[q] != "I"] for word in words]
            return self._from_samples(turned, read, bindings, lambda s: s.parities(subsets))
        outcomes = self._measure(turned, read, bindings)
        if self.shots is None or self.noise.calibrates:
            return means(outcomes, measurement, setting)
        # Whole counts add up exactly, so an eigenstate gives exactly 1.
        counts = (in_float64(outcomes) * self.shots).round()
        return (means(counts, measurement, setting) / self.shots).to(outcomes.dtype).to(outcomes)

    def _is_wide(self, measurement: Probabilities) -> bool:
        """Tell whether to ask for the shots themselves, since the outcomes outnumber them."""
        qubits = len(measurement.qubits) + len(measurement.flags)
        many = qubits > _NARROW and 1 << qubits > (self.shots or 0)
        return many and self.backend.capabilities.samples

    def _from_samples(
        self,
        circuit: Circuit,
        measurement: Probabilities,
        bindings: Bindings,
        derive: Callable[[Samples], Tensor],
    ) -> Tensor:
        """Return the rows that `derive` makes of the bits of the flags and the measured qubits."""
        joint = Probabilities((*measurement.flags, *measurement.qubits))
        if self.backend.capabilities.remote:  # One job, so that the budget refuses all or nothing.
            chunks: Sequence[Bindings] = [bindings]
        else:
            chunks = in_chunks(bindings, (self.shots or 1) * len(joint.qubits))
        parts = []
        for chunk in chunks:
            job = self._job(circuit, joint, chunk, samples=True)
            bits = self._bits(job)
            inverses = self._correction(circuit, joint) if self.noise.calibrates else None
            parts.append(masked(derive(Samples(bits, len(measurement.flags), inverses)), job))
        return torch.cat(parts).to(bindings.weights)

    def _bits(self, job: Job) -> Tensor:
        """Return the bits as they are read, errors included."""
        if self.dry and self.shifted:  # One shot of zeros stands in for them all.
            read = job.measurement.size(job.circuit.qubits).bit_length() - 1
            return torch.zeros(job.bindings.rows, 1, read, dtype=torch.bool)
        bits = submit(self.name, self.backend, job)
        if not any(self.noise.flips) or self.generator is None:
            return bits
        return readout.misread_bits(bits, self.noise.flips, self.generator)

    def _from_wider(
        self, circuit: Circuit, measurement: Probabilities, bindings: Bindings
    ) -> Tensor:
        if measurement.flags:
            joint = Probabilities((*measurement.flags, *measurement.qubits))
            return self._measure(circuit, joint, bindings)[:, : 2 ** len(measurement.qubits)]
        if not measurement.qubits:
            return self._measure(circuit, Probabilities(0), bindings).sum(-1, keepdim=True)
        state = self._measure(circuit, Statevector(), bindings)
        outcomes = torch.zeros(state.shape[-1], dtype=torch.int64, device=state.device)
        for qubit in measurement.qubits:
            bits = torch.arange(len(outcomes), device=state.device) >> circuit.qubits - 1 - qubit
            outcomes = 2 * outcomes + (bits & 1)
        chances = state.real.square() + state.imag.square()
        total = chances.new_zeros(len(chances), 2 ** len(measurement.qubits))
        return total.index_add(1, outcomes, chances)

    def _execute(self, circuit: Circuit, measurement: Measurement, bindings: Bindings) -> Tensor:
        if self.dry and self.shifted:
            return stand_in(circuit, measurement, bindings)
        job = self._job(circuit, measurement, bindings)
        result = submit(self.name, self.backend, job)
        if result.dtype == torch.bool:
            result = masked(Samples(result).table(), job)
        return placed(result, bindings.weights.device, result_type(measurement, bindings))

    def _job(
        self, circuit: Circuit, measurement: Measurement, bindings: Bindings, samples: bool = False
    ) -> Job:
        can = self.backend.capabilities
        lowered = lower(circuit, can.operations, measurement.flags)
        own = can.noisy_gradients if self.noise.on_gates else can.gradients
        return Job(
            lowered.circuit,
            measurement,
            lowered.bind(bindings),
            self.shots,
            None if self.generator is None else int(self.generator.integers(2**31)),
            self.gradient if self.gradient in own and not self.shifted else None,
            self.noise if self.noise.on_gates else None,
            verbatim=len(self.noise.extrapolation) > 1,
            calibrating=self.calibrating and lower(self.calibrating, can.operations).circuit,
            samples=samples,
            report_discarded=self.discarded.append,
        )


def stand_in(circuit: Circuit, measurement: Measurement, bindings: Bindings) -> Tensor:
    """Return random rows for a batch that a dry run does not simulate."""
    size = measurement.size(circuit.qubits)
    rows = torch.rand(bindings.rows, size, dtype=bindings.weights.dtype) / size
    return rows.to(bindings.weights.device, result_type(measurement, bindings))


def result_type(measurement: Measurement, bindings: Bindings) -> torch.dtype:
    """Return the dtype of a measurement's values."""
    real = bindings.weights.dtype
    return real.to_complex() if isinstance(measurement, Statevector) else real


@functools.lru_cache(maxsize=1024)
def _with_identity(measurement: Expectations) -> Expectations:
    """Add the word whose mean is the chance that all flags read 0."""
    identity = "I" * len(measurement.paulis[0])
    return attrs.evolve(measurement, paulis=(*measurement.paulis, identity))
