"""Sampling text from a trained language model, and judging it."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import torch
from torch import Tensor

from qgt.config import Config
from qgt.dataset import IGNORED, Examples, Vocabulary
from qgt.errors import ConfigError, DataError
from qgt.model import Transformer
from qgt.options import within
from qgt.workbench import load_splits

Progress = Callable[[str, int, int], None]

_REFERENCE_TOKENS = 24
_PASSAGES = 200
_COPIED_RUN = {"char": 20, "word": 5, "bpe": 8}


@attrs.frozen
class Sampling:
    """How many tokens to draw and how. Temperature 0 takes the likeliest token each time."""

    length: int = attrs.field(default=200, validator=within(1))
    temperature: float = attrs.field(default=1.0, validator=within(0))
    top_k: int | None = attrs.field(default=None, validator=within(1))
    seed: int = attrs.field(default=42, validator=within(0, 2**32 - 1))

    def probabilities(self, logits: Tensor) -> Tensor:
        """Return the distributions to draw from, given logits of shape (..., vocabulary)."""
        size = logits.shape[-1]
        values, places = logits.double().topk(
            min(self.top_k or size, size) if self.temperature else 1
        )
        weights = ((values - values[..., :1]) / (self.temperature or 1)).softmax(-1)
        return weights.new_zeros(logits.shape).scatter(-1, places, weights)


@attrs.frozen
class Request(Sampling):
    """What to generate: a prompt to continue, and whether to judge the result."""

    prompt: str = ""
    copied: bool = False
    bleu: bool = False


def write(
    model: Transformer, config: Config, vocabulary: Vocabulary, request: Request, progress: Progress
) -> dict[str, Any]:
    """Return the prompt with its continuation as "text", and "copied" and "bleu" if asked.

    No token is "<unk>" or "<pad>". An empty prompt starts as after a line break, or else after
    the vocabulary's first token.
    """
    train = load_splits(config, vocabulary).train if request.copied or request.bleu else None
    if train is not None:
        _require_text(train, config.data.source)
    start: list[int] = vocabulary.encode(request.prompt).tolist()
    notes = []
    if count := sum(index == vocabulary.unknown_id for index in start):
        notes.append(f"The model reads {count} of the prompt's {len(start)} tokens as <unk>.")
    prompts = torch.tensor([start or [vocabulary.ids.get("\n", 0)]])
    ids = _extend(model, vocabulary, prompts, request, progress)[0].tolist()
    result: dict[str, Any] = {"text": _join(vocabulary, request.prompt, ids)}
    if train is not None and request.copied:
        found = result["copied"] = copying(ids, train, vocabulary)
        notes.append(
            f"Copied from the training text: {found['share']:.1%} of the tokens, in runs of "
            f"{found['run']} or more, and {found['copied_lines']} of {found['lines']} whole lines. "
            f"The longest run has {found['longest']} tokens: {found['longest_text']!r}."
        )
    if request.bleu:
        longer = config.updated({"model": {"context": model.context // 2 + 1 + _REFERENCE_TOKENS}})
        passages = load_splits(longer, vocabulary)
        found = result["bleu"] = bleu(model, passages.vocabulary, passages.test, request, progress)
        notes.append(
            f"BLEU over {vocabulary.tokenizer} tokens, on {found['passages']} test passages: "
            f"{found['score']:.2f}. A unigram model scores {found['floor']:.2f}."
        )
    return result | {"notes": notes}


def _join(vocabulary: Vocabulary, prompt: str, ids: list[int]) -> str:
    """Return a prompt with the text of the ids that continue it."""
    last = vocabulary.encode(prompt)[-1:].tolist() if prompt[-1:].strip() else []
    return prompt + vocabulary.decode(last + ids).removeprefix(vocabulary.decode(last))


def _require_text(train: Examples, source: str) -> None:
    """Refuse a task that asks only for an answer at the end, and so has no text to compare with."""
    if (train.targets[:, 0] == IGNORED).all():
        raise DataError(
            f"{source!r} trains a model to answer at the end of an example, not to continue text, "
            "so there is none to compare with. Leave out --copied and --bleu, or use qgt predict."
        )


def bleu(
    model: Transformer,
    vocabulary: Vocabulary,
    passages: Examples,
    sampling: Sampling,
    progress: Progress = lambda *_: None,
) -> dict[str, Any]:
    """Continue held-out passages after half a context, and compare with how they really go on.

    The scores are sacrebleu's corpus BLEU, from 0 to 100, over the model's own tokens. The floor
    draws each token by its training frequency.
    """
    try:
        from sacrebleu.metrics.bleu import BLEU
    except ImportError:
        raise ConfigError("BLEU needs sacrebleu. Run: pip install sacrebleu") from None
    cut = max(1, model.context // 2)
    usable = (passages.targets[:, : cut + 1] != IGNORED).all(1).nonzero()[:, 0]
    if not len(usable) or passages.targets.shape[1] <= cut or not vocabulary.counts:
        raise DataError("The test split has no passage to continue. Leave out --bleu.")
    rows = usable[:: math.ceil(len(usable) / _PASSAGES)]
    truth = passages.targets[rows, cut - 1 : cut - 1 + _REFERENCE_TOKENS]
    sampling = attrs.evolve(sampling, length=truth.shape[1])
    written = _extend(model, vocabulary, passages.inputs[rows, :cut], sampling, progress)
    chances = _allowed(torch.tensor(vocabulary.counts).double().log(), vocabulary).softmax(0)
    source = torch.Generator().manual_seed(sampling.seed)
    guessed = chances.multinomial(truth.numel(), True, generator=source).reshape(truth.shape)

    def lines(ids: Tensor) -> list[str]:
        kept = (row[real != IGNORED].tolist() for row, real in zip(ids, truth, strict=True))
        return [" ".join(map(str, row)) for row in kept]

    metric = BLEU(tokenize="none", references=[lines(truth)])
    score, floor = (metric.corpus_score(lines(ids), None).score for ids in (written, guessed))
    return {"score": score, "floor": floor, "passages": len(rows)}


def copying(ids: list[int], train: Examples, vocabulary: Vocabulary) -> dict[str, Any]:
    """Say how much of some generated ids stands word for word in the training text.

    `share` is of the tokens that lie in a copied run of `run` tokens or more.
    `copied_lines` of the whole `lines` are training lines.
    """
    run = _COPIED_RUN[vocabulary.tokenizer]
    if train.stream is None:
        rows = torch.cat([train.inputs[:, :1], train.targets], 1)
        known = _letters(torch.nn.functional.pad(rows, (0, 1), value=IGNORED).flatten().tolist())
    else:
        known = _letters(train.stream.tolist())
    text, copied, longest, end = _letters(ids), set[int](), range(0), 0
    for start in range(len(text)):
        end = max(end, start)
        while end < len(text) and text[start : end + 1] in known:
            end += 1
        longest = max(longest, range(start, end), key=len)
        copied.update(range(start, end) if end - start >= run else ())
    newline = _letters([vocabulary.ids.get("\n", IGNORED)])
    lines, seen = [line for line in text.split(newline)[1:-1] if line], set(known.split(newline))
    return {
        "share": len(copied) / len(ids),
        "run": run,
        "longest": len(longest),
        "longest_text": vocabulary.decode(ids[longest.start : longest.stop]),
        "lines": len(lines),
        "copied_lines": sum(line in seen for line in lines),
    }


def _extend(
    model: Transformer, vocabulary: Vocabulary, ids: Tensor, sampling: Sampling, progress: Progress
) -> Tensor:
    device = next(model.parameters()).device
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(sampling.seed)
        for done in range(1, sampling.length + 1):
            logits = model(ids[:, -model.context :].to(device))[:, -1].cpu()
            chances = sampling.probabilities(_allowed(logits, vocabulary))
            ids = torch.cat([ids, chances.multinomial(1)], 1)
            progress("Generating", done, sampling.length)
    return ids[:, -sampling.length :]


def _allowed(logits: Tensor, vocabulary: Vocabulary) -> Tensor:
    banned = [i for i in (vocabulary.unknown_id, vocabulary.padding_id) if i is not None]
    return logits.index_fill(-1, torch.tensor(banned, dtype=torch.int64), -math.inf)


def _letters(ids: list[int]) -> str:
    """Spell each id as one character, so that finding a run is a substring search."""
    return "".join(chr(index - IGNORED) for index in ids)
