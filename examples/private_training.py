"""Train a hybrid model with differential privacy, through Opacus.

    pip install opacus
    python examples/private_training.py

Each sequence's gradient is clipped and noise is added to their sum (DP-SGD). The gradients come
from `vmap(grad)`, which works for every component. The data are walks on a ring of 8 tokens that
step forward with a chance of 0.9, so no model can predict more than about 91% of the tokens.
"""

import argparse

import torch
from opacus import PrivacyEngine
from torch.func import functional_call, grad, vmap
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

import qgt
from qgt.execution import Controls

TOKENS, DELTA = 8, 1e-5


def walks(count):
    """Return (count, 9) tokens, each the successor of the one before or else a random one."""
    steps = torch.where(torch.rand(count, 9) < 0.9, 1, torch.randint(TOKENS, (count, 9)))
    return (steps.cumsum(1) + torch.randint(TOKENS, (count, 1))) % TOKENS


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sequences", type=int, default=1000, help="the size of the training set")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--noise", type=float, default=1.2, help="over the clipping norm")
    options = parser.parse_args(arguments)

    torch.manual_seed(0)
    train, test = walks(options.sequences), walks(500)
    model = qgt.Transformer(TOKENS, scorer="hadamard", ffn="ansatz")
    engine = PrivacyEngine(accountant="rdp")
    _, optimizer, batches = engine.make_private(
        module=model,
        optimizer=torch.optim.Adam(model.parameters(), lr=0.02),
        data_loader=DataLoader(TensorDataset(train), batch_size=50),
        noise_multiplier=options.noise,
        max_grad_norm=1.0,
        grad_sample_mode="no_op",  # The loop below supplies each sequence's gradient.
    )

    def loss(weights, walk):
        return cross_entropy(functional_call(model, weights, (walk[:-1],)), walk[1:])

    with qgt.Bill() as bill:
        for _ in range(options.epochs):
            for (batch,) in batches:
                weights = {name: p.detach() for name, p in model.named_parameters()}
                if len(batch):
                    gradients = vmap(grad(loss), in_dims=(None, 0))(weights, batch)
                else:  # Poisson sampling may draw nobody, and that step still adds noise.
                    gradients = {name: p.new_zeros(0, *p.shape) for name, p in weights.items()}
                for name, parameter in model.named_parameters():
                    parameter.grad_sample = gradients[name]
                optimizer.step()
                optimizer.zero_grad()

    @torch.no_grad()
    def accuracy():
        return (model(test[:, :-1]).argmax(-1) == test[:, 1:]).double().mean().item()

    result = {"epsilon": engine.get_epsilon(DELTA), "accuracy": accuracy()}
    with Controls(dead="*"):
        result["dead"] = accuracy()
    print(f"epsilon = {result['epsilon']:.2f} at delta = {DELTA}, in {bill.circuits:,} circuits")
    print(f"Test accuracy {result['accuracy']:.1%}, and {result['dead']:.1%} with dead circuits")
    return result


if __name__ == "__main__":
    main()
