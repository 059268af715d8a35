import math
from pathlib import Path

import pytest
import torch

from qgt.config import DataConfig
from qgt.dataset import DataError, Vocabulary, tokenize
from qgt.workbench.text import text_splits
from qgt_plugins.datasets.markov import Markov


def splits_of(content, context=4, **settings):
    Path("a.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return text_splits(DataConfig("a.txt", **settings), context)


def words(splits, examples):
    ids = torch.cat([examples.inputs, examples.targets]).unique().tolist()
    return {splits.vocabulary.tokens[index] for index in ids}


def test_markov_follows_its_published_chain():
    splits = Markov().load(DataConfig(), 8, seed=0)
    assert splits.sizes() == {"train": 10_000, "valid": 2_000, "test": 2_000}
    inputs, targets = splits.train.inputs, splits.train.targets
    assert torch.equal(inputs[:, 1:], targets[:, :-1])
    offsets = (targets - 5 * inputs - 3) % 32
    chain = torch.tensor([0.952] + [0.048 / 31] * 31, dtype=torch.float64)
    # Hoeffding for 32 shares at once: a right generator fails with chance <= 1e-6.
    bound = math.sqrt(math.log(2 * 32 / 1e-6) / (2 * offsets.numel()))
    assert (offsets.flatten().bincount() / offsets.numel() - chain).abs().max() < bound
    assert splits.train.bayes_loss == pytest.approx(-chain[offsets].log().mean().item())
    assert splits.bayes.loss == pytest.approx(-(chain * chain.log()).sum().item())
    assert splits.bayes.accuracy == 0.952


def test_markov_test_split_depends_on_the_seed_and_not_on_other_splits():
    def test(seed, **sizes):
        return Markov(**sizes).load(DataConfig(), 8, seed).test.inputs

    assert torch.equal(test(1), test(1, train=5))
    assert not torch.equal(test(1), test(2))


def test_text_splits_share_no_token():
    text = " ".join(f"w{i}" for i in range(100))
    Path("a.txt").write_text(text)
    config = DataConfig("a.txt", tokenizer="word", valid=0.09, test=0.1, stride=1)
    splits = text_splits(config, 4, Vocabulary(tuple(text.split()), "word"))
    assert splits.train.inputs[:2].tolist() == [[0, 1, 2, 3], [1, 2, 3, 4]]
    assert splits.train.targets[-1].tolist() == [77, 78, 79, 80]
    assert splits.valid.inputs.tolist() == [[81, 82, 83, 84], [85, 86, 87, 88]]
    assert splits.test.targets.tolist() == [[91, 92, 93, 94], [95, 96, 97, 98]]


def test_the_vocabulary_comes_from_training_text_only():
    splits = splits_of("ab" * 95 + "z" * 10)
    assert splits.vocabulary.tokens == ("a", "b", "<unk>")
    assert words(splits, splits.test) == {"<unk>"}
    assert "100.0%" in splits.notes[-1]


def test_rare_words_become_unknown():
    splits = splits_of("a a a b b c <unk> " * 50, tokenizer="word", vocabulary=3)
    assert splits.vocabulary.tokens == ("a", "b", "<unk>")


def test_splits_may_be_files():
    Path("v.txt").write_text("a" * 9)
    Path("t.txt").write_text("b" * 5)
    splits = splits_of("abcd" * 10 + "a", valid="v.txt", test="t.txt")
    assert splits.sizes() == {"train": 37, "valid": 2, "test": 1}
    assert (words(splits, splits.valid), words(splits, splits.test)) == ({"a"}, {"b"})


def test_training_windows_overlap_only_on_a_short_text():
    assert len(splits_of("ab" * 500).train) == 900 - 4
    assert len(splits_of("ab" * 200_000).train) == (360_000 - 1) // 4


def test_windows_are_views_of_one_sequence():
    train = splits_of("abcde" * 1000, context=64, stride=1).train
    assert train.inputs.untyped_storage().data_ptr() == train.targets.untyped_storage().data_ptr()
    assert train.inputs.untyped_storage().nbytes() <= 8 * 5000


@pytest.mark.parametrize(
    ("saved_as", "encoding"), [("utf-8-sig", "utf-8"), ("cp1252", "cp1252"), ("utf-16", "utf-16")]
)
def test_byte_order_marks_and_line_ends_change_nothing(saved_as, encoding):
    text = "café au lait\n" * 20
    clean = splits_of(text)
    untidy = splits_of(text.replace("\n", "\r\n").encode(saved_as), encoding=encoding)
    assert untidy.vocabulary == clean.vocabulary
    assert torch.equal(untidy.train.inputs, clean.train.inputs)


def test_words_keep_their_accents_and_marks():
    assert tokenize("¿Qué? हिन्दी—don't", "word") == ["¿", "Qué", "?", "हिन्दी", "—", "don't"]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (b"caf\xe9 " * 50, {}, "data.encoding"),
        (("abc" * 50).encode("utf-16-le"), {}, "data.encoding"),
        (b"abc" * 50, {"encoding": "utf-9"}, "data.encoding"),
        (b"", {}, "0 tokens"),
        (b"a short text", {}, "model.context"),
        (b"abc" * 50, {"test": "gone.txt"}, "gone.txt"),
    ],
)
def test_unusable_text_is_explained(content, settings, message):
    with pytest.raises(DataError, match=message):
        splits_of(content, **settings)
