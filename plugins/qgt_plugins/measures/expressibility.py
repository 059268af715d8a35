"""How much of state space a layered circuit reaches, and how flat its landscape is."""

import math

import attrs
import numpy as np
import torch
from scipy import stats

from qgt import Circuit, Expectations, Statevector
from qgt.circuit import count, input_range
from qgt.config import Config
from qgt.errors import ConfigError
from qgt.model import pauli_word, resolve_choice
from qgt.options import structure, within
from qgt.workbench import Measure, Results
from qgt_plugins.measures import configured
from qgt_plugins.subroutines.ansatz import Ansatz

_BINS = 32


@attrs.frozen
class Expressibility(Measure):
    """Draws uniform angles for the circuit of the `ansatz` feed-forward step, `samples` times.

    `divergence` is the KL divergence of the fidelities between pairs of its states from those of
    Haar-random states, in 32 bins that are equally likely under Haar. Sampling alone gives about
    16 / samples. `gradient_variance` is that of d<Z0>/d(angle), averaged over the angles.
    """

    samples: int = attrs.field(default=4000, validator=within(2, 10**6))

    def check(self, config: Config) -> None:
        if config.model.ffn["name"] != "ansatz":
            raise ConfigError("This measure needs model.ffn = 'ansatz'.")

    def __call__(self, config: Config) -> Results:
        options = resolve_choice("ffn", config.model.ffn)
        ansatz = structure(Ansatz, {k: options[k] for k in attrs.fields_dict(Ansatz)}, "model.ffn")
        qubits, size = options["qubits"], ansatz.size(options["qubits"])
        circuit = Circuit(qubits, ansatz.operations(range(qubits), input_range(size)))
        seeded = torch.Generator().manual_seed(config.train.seed)
        angles = 2 * math.pi * torch.rand(2, self.samples, size, generator=seeded)

        run = configured.runner(config).run
        first, second = run(circuit, Statevector(), inputs=angles)
        fidelities = torch.linalg.vecdot(first, second).abs().square().clamp(max=1).double().numpy()
        haar_quantiles = 1 - (1 - fidelities) ** (2**qubits - 1)
        counts = np.histogram(haar_quantiles, _BINS, (0, 1))[0]

        moving = angles[0].requires_grad_()
        z = run(circuit, Expectations(pauli_word(qubits, {0: "Z"})), inputs=moving)
        (slopes,) = torch.autograd.grad(z.sum(), moving)
        return {
            "divergence": stats.entropy(counts, np.ones(_BINS)),
            "gradient_variance": slopes.var(0).mean(),
            "two_qubit_gates": count(circuit).two_qubit_gates,
        }
