"""Byte-pair encoding of words (Sennrich, Haddow and Birch, 2016), on characters."""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping

START = "\u2581"
"""Stands before the first piece of a word."""

Pair = tuple[str, str]


def learn(words: Mapping[str, int], size: int) -> tuple[list[str], list[Pair]]:
    """Return at most `size` pieces for some word counts, and the merges that make them.

    The commonest pair of neighbours is merged first, and the first in sorted order of equals.

    >>> learn({"low": 5, "lot": 2}, 7)[1]
    [('l', 'o'), ('▁', 'lo')]
    """
    cuts = {word: [START, *word] for word in words}
    letters: Counter[str] = Counter()
    counts: Counter[Pair] = Counter()
    holders: defaultdict[Pair, set[str]] = defaultdict(set)

    def tally(word: str, weight: int) -> set[Pair]:
        pairs = list(itertools.pairwise(cuts[word]))
        for pair in pairs:
            counts[pair] += weight
            holders[pair].add(word)
        return set(pairs)

    for word, weight in words.items():
        tally(word, weight)
        for letter in cuts[word]:
            letters[letter] += weight
    pieces = dict.fromkeys(letter for letter, _ in letters.most_common(size))
    merges: list[Pair] = []
    heap = sorted((-count, pair) for pair, count in counts.items())
    while heap and len(pieces) < size:
        negated, pair = heapq.heappop(heap)
        if counts[pair] != -negated or counts[pair] < 2:
            continue
        merges.append(pair)
        pieces["".join(pair)] = None
        changed: set[Pair] = set()
        for word in holders.pop(pair):
            changed |= tally(word, -words[word])
            cuts[word] = _merge(cuts[word], pair)
            changed |= tally(word, words[word])
        for other in changed:
            heapq.heappush(heap, (-counts[other], other))
    return list(pieces), merges


def segment(word: str, ranks: Mapping[Pair, int]) -> list[str]:
    """Cut a word into pieces, applying the merges of lowest rank first.

    >>> segment("lot", {("l", "o"): 0, (START, "lo"): 1})
    ['▁lo', 't']
    """
    pieces = [START, *word]
    while known := [pair for pair in itertools.pairwise(pieces) if pair in ranks]:
        pieces = _merge(pieces, min(known, key=ranks.__getitem__))
    return pieces


def _merge(pieces: list[str], pair: Pair) -> list[str]:
    merged: list[str] = []
    for piece in pieces:
        if merged and (merged[-1], piece) == pair:
            merged[-1] += piece
        else:
            merged.append(piece)
    return merged
