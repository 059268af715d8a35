"""Fine-tune circuits inside a frozen DistilBERT, beside a classical adapter and a linear probe.

    python examples/finetune_distilbert.py yelp_labelled.txt --out runs/distilbert

Each line of the file is a sentence, a tab, and 0 or 1, as in UCI's "Sentiment Labelled Sentences"
(Kotzias et al., 2015). The model is downloaded from Hugging Face on first use.

The last two layers get adapters. All that lies below the first adapter is frozen, so it runs once.
Every model starts from the linear probe, and its epoch is chosen on the validation sentences.
"""

import argparse
import contextlib
import copy
from pathlib import Path

import pandas as pd
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, AutoTokenizer

import qgt
from qgt.execution import Controls
from qgt.huggingface import load

QUANTUM = {"name": "ansatz", "qubits": 8, "layers": 2}
CLASSICAL = {"name": "mlp", "hidden": 8}


def batches(rows, sequences, size=16):
    """Yield rows of similar length, their padded sequences, and where those have real tokens."""
    ordered = torch.tensor(sorted(rows.tolist(), key=lambda row: len(sequences[row]))).split(size)
    for place in torch.randperm(len(ordered)):
        chosen = [sequences[row] for row in ordered[place].tolist()]
        x = pad_sequence(chosen, batch_first=True)
        yield ordered[place], x, torch.arange(x.shape[1]) < torch.tensor([[len(s)] for s in chosen])


def mean(x, real):
    return (x * real[..., None]).sum(1) / real.sum(1, keepdim=True)


@torch.no_grad()
def run_whole(model, ids, rows):
    """Return for each row its tokens as they enter the last layer, and its mean output."""
    states, features = {}, {}
    for chosen, x, real in batches(rows, ids):
        *_, below, top = model(x, real.long(), output_hidden_states=True).hidden_states
        states |= {int(row): s[r] for row, s, r in zip(chosen, below, real, strict=True)}
        features |= dict(zip(chosen.tolist(), mean(top, real), strict=True))
    return states, torch.stack([features[row] for row in rows.tolist()])


def fit_probe(features, labels, train, validation):
    """Return logistic regression, with the penalty that is best on the validation rows."""

    def fitted(penalty):
        head = nn.Linear(features.shape[1], 2)
        optimizer = torch.optim.LBFGS(
            head.parameters(), max_iter=100, line_search_fn="strong_wolfe"
        )

        def objective():
            optimizer.zero_grad()
            loss = cross_entropy(head(features[train]), labels[train])
            (total := loss + penalty * head.weight.square().sum()).backward()
            return total.detach()

        optimizer.step(objective)
        return head

    heads = [fitted(penalty) for penalty in (1e-4, 1e-3, 3e-3, 1e-2, 1e-1)]
    return min(heads, key=lambda h: cross_entropy(h(features[validation]), labels[validation]))


class Top(nn.Module):
    """All that training changes: the first adapter, the last layer with its adapter, and a head."""

    def __init__(self, model, head):
        super().__init__()
        *_, before, self.last = model.transformer.layer
        self.adapter, self.head = before.qgt_adapter, head

    def forward(self, x, real):
        mask = torch.where(real, 0.0, -torch.inf)[:, None, None]
        return self.head(mean(self.last(self.adapter(x), mask), real))

    @torch.no_grad()
    def logits(self, states, rows):
        found = {}
        for chosen, x, real in batches(rows, states):
            found |= dict(zip(chosen.tolist(), self(x, real), strict=True))
        return torch.stack([found[row] for row in rows.tolist()])


def fine_tune(top, states, labels, train, validation, options):
    """Train, and keep the epoch with the least validation loss, which is returned."""
    weights = {name: p for name, p in top.named_parameters() if p.requires_grad}
    adapters = [p for name, p in weights.items() if not name.startswith("head")]
    groups = [{"params": adapters}, {"params": top.head.parameters(), "lr": 1e-4}]
    optimizer, epochs = torch.optim.Adam(groups, lr=options.rate), []
    for _ in range(options.epochs):
        for rows, x, real in batches(train, states):
            optimizer.zero_grad()
            cross_entropy(top(x, real), labels[rows]).backward()
            optimizer.step()
        loss = float(cross_entropy(top.logits(states, validation), labels[validation]))
        epochs.append((loss, {name: p.detach().clone() for name, p in weights.items()}))
    loss, best = min(epochs, key=lambda epoch: epoch[0])
    top.load_state_dict(best, strict=False)
    return loss


def compare(frozen, states, features, labels, seed, options):
    """Return the scores on one random split, and the quantum model with its test rows."""
    torch.manual_seed(seed)
    fifth = len(labels) // 5
    test, validation, train = torch.randperm(len(labels)).tensor_split([fifth, 2 * fifth])
    probe, scores = fit_probe(features, labels, train, validation), []

    def note(name, head_or_top, logits):
        correct = logits.argmax(-1) == labels[test]
        size = sum(p.numel() for p in head_or_top.parameters() if p.requires_grad)
        loss = float(cross_entropy(logits.detach(), labels[test]))
        scores.append((name, seed, size, float(correct.double().mean()), loss))

    note("linear probe", probe, probe(features[test]))
    for name, adapter, controls in (
        ("classical adapter", CLASSICAL, contextlib.nullcontext()),
        ("quantum adapter, trained with dead circuits", QUANTUM, Controls(dead="*")),
        ("quantum adapter", QUANTUM, contextlib.nullcontext()),
    ):
        torch.manual_seed(seed)
        last = frozen.config.n_layers - 1
        model = copy.deepcopy(frozen)
        qgt.convert(model, adapter=adapter, layers=[last - 1, last], classical=adapter is CLASSICAL)
        top = Top(model, copy.deepcopy(probe))
        with controls:
            loss = fine_tune(top, states, labels, train, validation, options)
            note(name, top, top.logits(states, test))
        print(f"Seed {seed}, {name}: validation loss {loss:.3f}", flush=True)
    with Controls(dead="*"):
        note("quantum adapter, circuits dead at test time", top, top.logits(states, test))
    return scores, model, top, test


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
    parser.add_argument("--out", type=Path, default=Path("runs/distilbert"))
    parser.add_argument("--seeds", type=int, default=3, help="random splits to average over")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--rate", type=float, default=1e-3, help="the adapters' learning rate")
    options = parser.parse_args(arguments)

    table = pd.read_csv(options.data, sep="\t", names=["text", "label"], quoting=3)
    table = table.drop_duplicates("text")  # So that no sentence is in two splits.
    labels = torch.tensor(table.label.tolist())
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    ids = list(map(torch.tensor, tokenizer(table.text.tolist(), truncation=True).input_ids))
    frozen = AutoModel.from_pretrained(options.model).eval().requires_grad_(False)
    states, features = run_whole(frozen, ids, torch.arange(len(ids)))

    scores = []
    for seed in range(options.seeds):
        found, model, top, test = compare(frozen, states, features, labels, seed, options)
        scores += found
    results = pd.DataFrame(scores, columns=["model", "seed", "parameters", "accuracy", "loss"])
    summary = results.groupby(["model", "parameters"], sort=False)[["accuracy", "loss"]]
    print(f"\nOn {len(test)} test sentences a seed:")
    print(summary.agg(["mean", "min", "max"]).round(3).to_string())

    model.save_pretrained(options.out)
    save_file(top.head.state_dict(), options.out / "head.safetensors")
    head = nn.Linear(features.shape[1], 2).requires_grad_(False)
    head.load_state_dict(load_file(options.out / "head.safetensors"))
    with qgt.Bill() as bill:
        logits = head(run_whole(load(AutoModel, options.out), ids, test)[1])
    difference = float((logits - top.logits(states, test)).abs().max())
    print(f"\nReloaded from {options.out}, the whole model's logits differ by {difference:.1e}.")
    print(f"It ran {bill.circuits:,} circuits in {', '.join(bill.stages)}.")
    return results, difference


if __name__ == "__main__":
    main()
