"""Sample on a Qiskit `BackendV2`: transpile to its instruction set, then call a `SamplerV2`."""

import functools
import math
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import BackendSamplerV2
from qiskit.providers import BackendV2
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import TranspilerError, generate_preset_pass_manager
from qiskit_aer import AerSimulator

from qgt import Circuit, Probabilities
from qgt.circuit import Cost, lower
from qgt.errors import ConfigError, LimitError, suggest
from qgt.execution import Job
from qgt_backends.qiskit.translation import KEY, measure, symbolic
from qgt_backends.sdk import Array, contacting, needing, shares

_MOST_SHOTS = 10**7  # In one job on IBM's devices.
# Aer seeds a job's circuits this far apart, and noisy shots one after another from there.
_SEED_SPACING = 2113


def fake_device(name: str) -> BackendV2:
    """Return IBM's offline snapshot of a device, with its wiring and calibrated noise.

    `name` is a class of `qiskit_ibm_runtime.fake_provider`. Nothing is contacted.

    >>> fake_device("FakeManilaV2").num_qubits
    5
    """
    fakes = _runtime().fake_provider
    base = fakes.fake_backend.FakeBackendV2
    known = {k: v for k, v in vars(fakes).items() if isinstance(v, type) and issubclass(v, base)}
    if name not in known:
        raise ConfigError(f"Unknown fake device {name!r}. {suggest(name, known)}")
    return _only_instance(known[name])


def is_local(device: BackendV2) -> bool:
    """Return whether the device is one of the simulators known to run on this machine."""
    return isinstance(device, AerSimulator | BasicSimulator | GenericBackendV2) or _is_fake(device)


def describe(device: BackendV2) -> str:
    """Return what results call a local device.

    >>> describe(fake_device("FakeManilaV2")), describe(AerSimulator())
    ('FakeManilaV2, with its calibrated noise', 'aer_simulator')
    """
    if _is_fake(device):
        return f"{type(device).__name__}, with its calibrated noise"
    if isinstance(device, GenericBackendV2):
        noisy = device.target.qubit_properties is not None
    else:
        noisy = getattr(device.options, "noise_model", None) is not None
    return f"{device.name}, with its noise model" if noisy else str(device.name)


@functools.cache
def connect(name: str) -> BackendV2:
    """Return a real IBM device, through the account that qiskit-ibm-runtime has saved."""
    runtime = _runtime()
    with contacting(name):
        return runtime.QiskitRuntimeService().backend(name)


def sample(device: BackendV2, layout: tuple[int, ...] | None, job: Job, angles: Array) -> Array:
    """Return each outcome's share of the shots, for the rows of `angles`."""
    shots = job.shots or 0
    most = _MOST_SHOTS if _from_runtime(device) else getattr(device, "max_shots", None)
    if shots > (most or _MOST_SHOTS):
        raise LimitError(
            f"Device {device.name!r} takes at most {most or _MOST_SHOTS:,} shots a circuit, not "
            f"{shots:,}. Set fewer."
        )
    if job.calibrating is not None:
        routed = _transpiled(job.calibrating, job.measurement, device, layout, job.verbatim)
        layout = layout if routed.layout is None else tuple(routed.layout.final_index_layout())
    program = _transpiled(job.circuit, job.measurement, device, layout, job.verbatim)
    values = angles[:, [parameter.index for parameter in program.parameters]]
    pieces = math.ceil(shots / _SEED_SPACING) if is_local(device) else 1  # Or rows share shots.
    values, each = values.repeat(pieces, 0), math.ceil(shots / pieces)
    size = min(device.max_circuits or len(values), _MOST_SHOTS // each)
    seeds = np.random.default_rng(job.seed)
    parts: list[Array] = []
    for start in range(0, len(values), size):
        sampler = _sampler(device, int(seeds.integers(2**31)))
        (result,) = sampler.run([(program, values[start : start + size])], shots=each).result()
        parts.append(result.data[KEY].to_bool_array(order="big"))
    rows = np.concatenate(parts).reshape(len(angles), pieces * each, -1)
    return np.array([shares(bits[:shots]) for bits in rows])


def cost(device: BackendV2, layout: tuple[int, ...] | None, circuit: Circuit) -> Cost:
    """Count the native gates that `sample` would send. The depth leaves out the virtual RZ."""
    program = _transpiled(lower(circuit).circuit, Probabilities(()), device, layout, False)
    sizes = [len(step.qubits) for step in program.data]
    used = {qubit for step in program.data for qubit in step.qubits}
    depth = program.depth(lambda step: step.name != "rz")
    return Cost(len(used), sizes.count(1), sizes.count(2), depth)


@functools.lru_cache(maxsize=128)
def _transpiled(
    circuit: Circuit,
    measurement: Probabilities,
    device: BackendV2,
    layout: tuple[int, ...] | None,
    verbatim: bool,
) -> QuantumCircuit:
    program = symbolic(circuit)
    measure(program, measurement.qubits)  # Before routing, so that the bits keep their order.
    places = None if layout is None else list(layout[: circuit.qubits])
    try:
        # Higher levels drop small rotations.
        passes = generate_preset_pass_manager(1, device, initial_layout=places, seed_transpiler=0)
        if verbatim:
            passes.init = passes.optimization = None
        program = passes.run(program)
    except TranspilerError as error:
        raise LimitError(
            f"A circuit of {circuit.qubits} qubits does not fit device {device.name!r}: "
            f"{error.message} Use a smaller circuit, or another device or layout."
        ) from error
    program.global_phase = 0
    return program


def _sampler(device: BackendV2, seed: int) -> Any:
    if is_local(device):
        return BackendSamplerV2(backend=device, options={"seed_simulator": seed})
    if _from_runtime(device) and isinstance(device, _runtime().IBMBackend):
        return _runtime().SamplerV2(mode=device)
    return BackendSamplerV2(backend=device)


def _is_fake(device: BackendV2) -> bool:
    return _from_runtime(device) and isinstance(
        device, _runtime().fake_provider.fake_backend.FakeBackendV2
    )


def _from_runtime(device: BackendV2) -> bool:
    """Tell without importing qiskit-ibm-runtime, which other providers' users may lack."""
    return any(cls.__module__.startswith("qiskit_ibm_runtime.") for cls in type(device).__mro__)


@functools.cache
def _only_instance(cls: type) -> BackendV2:
    """A fake device builds its noise model on first use, which takes seconds on a large one."""
    return cls()


def _runtime() -> Any:
    with needing("qiskit-ibm-runtime", "An IBM device"):
        import qiskit_ibm_runtime.fake_provider
    return qiskit_ibm_runtime
