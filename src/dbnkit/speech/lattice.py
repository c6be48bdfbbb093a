"""The second pass: the best sentences through the words that the first pass found plausible."""

import heapq
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import count
from typing import NamedTuple, Protocol

import numpy as np

MOST_STATES = 24
"""How many histories go on from one frame."""
MOST_EXPANSIONS = 200_000


class Segment(NamedTuple):
    """A word from frame `start` up to `stop`, and the log-likelihood of those frames.

    A pause has a negative `word`. `target` is the first pass's automaton state afterwards.
    """

    start: int
    stop: int
    word: int
    target: int
    acoustic: float


class Judge(Protocol):
    """What scores a sentence a word at a time. Minus infinity forbids a step."""

    def start(self) -> Hashable: ...

    def step(self, state: Hashable, word: int, target: int) -> tuple[float, Hashable]: ...

    def end(self, state: Hashable) -> float: ...


class _Edge(NamedTuple):
    source: int
    target: int
    score: float
    segment: Segment


class Sentence(NamedTuple):
    segments: tuple[Segment, ...]
    score: float

    @property
    def spoken(self) -> list[Segment]:
        """The segments but the pauses."""
        return [each for each in self.segments if each.word >= 0]


class Lattice:
    """Segments, joined wherever one stops as another starts, with a node for each history."""

    def __init__(self, segments: Sequence[Segment], judge: Judge, width: float) -> None:
        self.edges: list[_Edge] = []
        self.best = [0.0]
        nodes: dict[int, dict[Hashable, int]] = defaultdict(dict, {0: {judge.start(): 0}})
        starting: dict[int, list[Segment]] = defaultdict(list)
        for segment in segments:
            starting[segment.start].append(segment)
        for frame in sorted(starting):
            for state, node in self._survivors(nodes.pop(frame, {}), width):
                for segment in starting[frame]:
                    weight, following = (
                        judge.step(state, segment.word, segment.target)
                        if segment.word >= 0
                        else (0.0, state)
                    )
                    if weight > -math.inf:
                        target = nodes[segment.stop].setdefault(following, len(self.best))
                        self._add(_Edge(node, target, weight + segment.acoustic, segment))
        last = nodes[max(segment.stop for segment in segments)]
        self.endings = {node: judge.end(state) for state, node in last.items()}

    def sentences(self) -> Iterator[Sentence]:
        """The different word sequences from the best down, each by its best segments."""
        ahead = [self.endings.get(node, -math.inf) for node in range(len(self.best))]
        leaving: dict[int, list[_Edge]] = defaultdict(list)
        for edge in reversed(self.edges):
            ahead[edge.source] = max(ahead[edge.source], edge.score + ahead[edge.target])
            if ahead[edge.target] > -math.inf:
                leaving[edge.source].append(edge)

        # A path is a linked list, and its words are a number, so long sentences stay cheap.
        order, prefixes = count(), dict[tuple[int, int], int]()
        queue: list[tuple[float, int, int, int, _Path]] = [(0.0, 0, 0, 0, None)]
        visited, finished = set[tuple[int, int]](), set[int]()
        while queue and len(visited) < MOST_EXPANSIONS + len(self.edges):
            loss, _, node, said, path = heapq.heappop(queue)
            if (node, said) in visited:
                continue
            visited.add((node, said))
            if self.endings.get(node, -math.inf) > -math.inf and said not in finished:
                finished.add(said)
                yield Sentence(_unlinked(path), ahead[0] - loss)
            for edge in leaving[node]:
                word = edge.segment.word
                longer = said if word < 0 else prefixes.setdefault((said, word), len(prefixes) + 1)
                detour = ahead[node] - (edge.score + ahead[edge.target])
                entry = (loss + detour, -next(order), edge.target, longer, (edge.segment, path))
                heapq.heappush(queue, entry)

    def confidences(self, segments: Sequence[Segment], scale: float) -> list[float]:
        """The probability that each segment's word is being said at its middle frame."""
        forward = [0.0] + [-math.inf] * (len(self.best) - 1)
        backward = [scale * self.endings.get(node, -math.inf) for node in range(len(self.best))]
        for source, target, score, _ in self.edges:
            forward[target] = _log_add(forward[target], forward[source] + scale * score)
        said: dict[int, list[tuple[int, int, float]]] = defaultdict(list)
        for source, target, score, segment in reversed(self.edges):
            onward = scale * score + backward[target]
            backward[source] = _log_add(backward[source], onward)
            said[segment.word].append((*segment[:2], forward[source] + onward))
        rivals = {word: np.array(said[word]).T for word in {s.word for s in segments}}
        confidences = []
        for segment in segments:
            starts, stops, log_weights = rivals[segment.word]
            middle = (segment.start + segment.stop) // 2
            covering = log_weights[(starts <= middle) & (middle < stops)]
            confidences.append(min(1.0, float(np.exp(covering - backward[0]).sum())))
        return confidences

    def _add(self, edge: _Edge) -> None:
        if edge.target == len(self.best):
            self.best.append(-math.inf)
        self.best[edge.target] = max(self.best[edge.target], self.best[edge.source] + edge.score)
        self.edges.append(edge)

    def _survivors(self, nodes: dict[Hashable, int], width: float) -> list[tuple[Hashable, int]]:
        ranked = sorted(nodes.items(), key=lambda item: -self.best[item[1]])[:MOST_STATES]
        return [item for item in ranked if self.best[item[1]] >= self.best[ranked[0][1]] - width]


_Path = tuple[Segment, "_Path"] | None


def _unlinked(path: _Path) -> tuple[Segment, ...]:
    segments = []
    while path is not None:
        segment, path = path
        segments.append(segment)
    return tuple(reversed(segments))


def _log_add(a: float, b: float) -> float:
    high, low = (a, b) if a > b else (b, a)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))
