"""The task `language`: predict each next token."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor, nn

from qgt import Transformer
from qgt.config import Config
from qgt.dataset import IGNORED, Examples, Splits, Vocabulary
from qgt.errors import DataError
from qgt.options import structure
from qgt.reader import Rows
from qgt.task import Answers, Predictor, Scored
from qgt.workbench import RowTask, bigram_model, encode_ids
from qgt_plugins.tasks.choices import frequencies, ranked
from qgt_plugins.tasks.generation import Request, write

_CONTEXT, _LONGEST_CONTEXT = 8, 64
_ENOUGH_WINDOWS = 50_000
_SHORTEST_LIST = 100
_NEXT_TOKENS = 5


class Language(RowTask):
    """A causal language model of running text or token ids, judged by its cross-entropy."""

    target = "none"
    loss_name = "cross-entropy (nats)"
    floor_name = "unigram model"
    generates = True
    share = 0.05

    @classmethod
    def settle(cls, config: Config, rows: Rows) -> Config:
        """Read characters in their own case, 8 at a time, unless the config says otherwise."""
        if rows.kind in ("images", "features"):
            raise DataError(f"These {rows.kind} need labels, and data.task=classify.")
        data, context = config.data, _CONTEXT
        if rows.kind == "token ids" and rows.inputs.ndim > 1:
            context = max(1, min(int(rows.inputs.shape[1]) - 1, _LONGEST_CONTEXT))
        data = attrs.evolve(
            data, tokenizer=data.tokenizer or "char", lowercase=bool(data.lowercase)
        )
        model = attrs.evolve(config.model, context=config.model.context or context)
        return super().settle(attrs.evolve(config, data=data, model=model), rows)

    @classmethod
    def splits(
        cls, parts: Mapping[str, Rows], config: Config, vocabulary: Vocabulary | None
    ) -> Splits:
        """Join texts into running text, and shuffle a list of words before it is cut."""
        parts = {name: _running(rows) for name, rows in parts.items()}
        train = parts["train"]
        if len(parts) < 3 and train.kind == "running text" and _is_list(train.inputs):
            words = np.random.default_rng(config.train.seed).permutation(train.inputs.split())
            note = "Each line is one word, so the lines are shuffled before they are split."
            text = "".join(f"{word}\n" for word in words)
            parts["train"] = attrs.evolve(train, inputs=text, notes=(*train.notes, note))
        return super().splits(parts, config, vocabulary)

    @classmethod
    def cut(cls, rows: Rows, shares: Mapping[str, float], config: Config) -> dict[str, Rows]:
        """Take the test and then the validation split from the end of one long sequence."""
        if rows.kind != "running text" and rows.inputs.ndim > 1:
            return super().cut(rows, shares, config)
        parts, end = {}, len(rows)
        for name, share in shares.items():
            start = max(0, end - round(share * len(rows)))
            parts[name], end = attrs.evolve(rows, inputs=rows.inputs[start:end]), start
        return parts | {"train": attrs.evolve(rows, inputs=rows.inputs[:end])}

    @property
    def outputs(self) -> None:
        """The model gives logits at every token."""

    @property
    def purpose(self) -> str:
        """What the model does."""
        return "predicting the next token"

    def examples(self, rows: Rows, *, training: bool = False) -> tuple[Examples, list[str]]:
        """Cut a long sequence into windows, which overlap only in training."""
        ids, notes = encode_ids(_running(rows), self.vocabulary, self.context + 1)
        if ids.shape[-1] < 2:
            raise DataError(
                f"A split has {ids.shape[-1]} tokens, and one example needs 2. Give more text, or "
                "change the shares data.valid and data.test."
            )
        if ids.ndim == 2:
            return Examples(ids[:, :-1], ids[:, 1:]), notes
        length = stride = min(self.context, len(ids) - 1)
        if training:
            stride = self.config.data.stride or max(1, min(length, len(ids) // _ENOUGH_WINDOWS))
        windows = ids.unfold(0, length + 1, stride)  # a view, (examples, length + 1)
        return Examples(windows[:, :-1], windows[:, 1:], stream=ids), notes

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the mean cross-entropy of the targets that count."""
        return nn.functional.cross_entropy(outputs.flatten(0, -2), targets.flatten())

    def score(self, outputs: Tensor, targets: Tensor) -> Scored:
        """Weigh each example by its number of targets, and keep the likeliest tokens."""
        each = nn.functional.cross_entropy(
            outputs.flatten(0, -2), targets.flatten(), reduction="none"
        )
        counts = (targets != IGNORED).sum(1)
        losses = each.reshape(targets.shape).double().sum(1) / counts.clamp(min=1)
        return Scored(losses=losses, weights=counts, answers=outputs.argmax(-1), targets=targets)

    def metrics(self, scored: Scored) -> dict[str, float]:
        """Return the loss, the accuracy, and the perplexity, which is capped to stay finite."""
        accuracy = int((scored.answers == scored.targets).sum()) / int(scored.weights.sum())
        perplexity = math.exp(min(scored.loss, 700))
        return {"loss": scored.loss, "accuracy": accuracy, "perplexity": perplexity}

    def count(self, train: Examples) -> tuple[int, ...]:
        """Return how often each token occurs in training."""
        ids = train.targets[train.targets != IGNORED] if train.stream is None else train.stream
        return tuple(ids.bincount(minlength=len(self.vocabulary)).tolist())

    def floor(self) -> Predictor | None:
        """Return the unigram model."""
        if not self.vocabulary.counts:
            return None
        logits = frequencies(self.vocabulary).float()
        return lambda inputs: logits.expand(*inputs.shape, -1)

    def baselines(self, splits: Splits) -> dict[str, Predictor]:
        """Return an interpolated Kneser-Ney bigram."""
        return {"bigram": bigram_model(splits)}

    def predict(self, model: Predictor, rows: Rows) -> Answers:
        """Give the likeliest tokens to follow each text."""
        if rows.kind not in ("texts", "token ids"):
            raise DataError(f"This model takes texts, not {rows.kind}. Give it texts.")
        vocabulary = self.vocabulary
        if rows.kind == "texts":
            prompts = [vocabulary.encode(text) for text in rows.inputs]
        else:
            prompts = list(torch.atleast_2d(encode_ids(rows, vocabulary, None)[0]))
        prompts = [prompt[None, -self.context :] for prompt in prompts]
        if not all(prompt.numel() for prompt in prompts):
            raise DataError("An input is empty. Give a text to continue.")
        unknown = sum(prompt[0].tolist().count(vocabulary.unknown_id) for prompt in prompts)
        logits = torch.cat([model(prompt)[:, -1] for prompt in prompts])
        answers = ranked(logits, vocabulary.tokens, _NEXT_TOKENS, repr)
        return attrs.evolve(answers, notes=[f"Tokens read as <unk>: {unknown:,}."] * bool(unknown))

    def encode(self, rows: Rows) -> tuple[Tensor, list[str]]:
        """Return the ids of prompts of one length, whole."""
        return torch.stack([self.vocabulary.encode(text) for text in rows.inputs]), []

    def generate(
        self, model: Transformer, progress: Callable[[str, int, int], None], **options: Any
    ) -> dict[str, Any]:
        """Continue a prompt. The options are the fields of `Request`."""
        return write(model, self.config, self.vocabulary, structure(Request, options, ""), progress)


def _running(rows: Rows) -> Rows:
    if rows.kind != "texts":
        return rows
    text = "".join(f"{text}\n" for text in rows.inputs)
    return Rows("running text", text, notes=rows.notes, layout=rows.layout)


def _is_list(text: str) -> bool:
    return text.count("\n") >= _SHORTEST_LIST and not re.search(r"\S[ \t]+\S|\S{40}", text)
