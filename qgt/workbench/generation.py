"""Sampling text from a trained language model."""

import math

import attrs
import torch
from torch import Tensor

from qgt.dataset import Vocabulary
from qgt.model import Transformer
from qgt.options import within
from qgt.workbench.monitor import SILENT, Monitor

__all__ = ["Sampling", "generate"]


@attrs.frozen
class Sampling:
    """How many tokens to draw and how. Temperature 0 takes the likeliest token each time."""

    length: int = attrs.field(default=200, validator=within(1))
    temperature: float = attrs.field(default=1.0, validator=within(0))
    top_k: int | None = attrs.field(default=None, validator=within(1))
    seed: int = attrs.field(default=42, validator=within(0, 2**32 - 1))

    def probabilities(self, logits: Tensor) -> Tensor:
        """Return the distribution to draw from, given logits of shape (vocabulary,)."""
        keep = 1 if self.temperature == 0 else min(self.top_k or len(logits), len(logits))
        values, places = logits.double().topk(keep)
        weights = ((values - values[0]) / (self.temperature or 1)).softmax(0)
        return weights.new_zeros(len(logits)).scatter(0, places, weights)


def generate(
    model: Transformer,
    vocabulary: Vocabulary,
    prompt: str,
    sampling: Sampling,
    monitor: Monitor = SILENT,
) -> str:
    """Return the prompt and its continuation, which never holds "<unk>".

    An empty prompt starts as after a line break, or else after the vocabulary's first token.
    """
    ids: list[int] = vocabulary.encode(prompt).tolist()
    if vocabulary.unknown_id in ids:
        count = sum(index == vocabulary.unknown_id for index in ids)
        monitor.note(f"The model reads {count} of the prompt's {len(ids)} tokens as <unk>.")
    ids = ids or [vocabulary.ids.get("\n", 0)]
    start, device = len(ids), next(model.parameters()).device
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(sampling.seed)
        for done in range(1, sampling.length + 1):
            logits = model(torch.tensor([ids[-model.context :]], device=device))[0, -1].cpu()
            for banned in {vocabulary.unknown_id, vocabulary.padding_id} - {None}:
                logits[banned] = -math.inf
            ids.append(int(torch.multinomial(sampling.probabilities(logits), 1)))
            monitor.progress("Generating", done, sampling.length)
    needs_space = vocabulary.tokenizer == "word" and prompt[-1:].strip()
    return prompt + (" " if needs_space else "") + vocabulary.decode(ids[start:])
