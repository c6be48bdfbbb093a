"""A portion of the training corpus, which stays with the worker that read it."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import attrgetter, or_
from typing import NamedTuple, Self, TypeVar

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.joining import joined
from dbnkit.data.variable import Variable, code_type
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.spread import Spread
from dbnkit.runtime.workers import Workers
from dbnkit.speech import adaptation
from dbnkit.speech.acoustic_model import AcousticModel, Outline, projected
from dbnkit.speech.clips import Clip
from dbnkit.speech.composition import Composition
from dbnkit.speech.front_end import FrontEnd
from dbnkit.speech.paths import (
    best_paths,
    evidence,
    following,
    is_speech,
    labelled,
    manageable,
    sounds_of,
    with_context,
)
from dbnkit.speech.transcripts import Transcript
from dbnkit.speech.tying import Tying
from dbnkit.speech.word_graph import PAUSE, PAUSE_LOG_WEIGHT, WordGraph

BEAMS = (120.0, None)
"""Wider than an aligner's, as the models are still rough. None is an exact search."""
ALONE_EVERY = 3
QUANTILE_FRAMES = 2**21

Value = TypeVar("Value")
Maps = Mapping[int, Array]
"""Each talker's linear map, by the number of the talker's first clip."""


class Outlook(NamedTuple):
    """What every portion knows of the whole corpus."""

    phones: tuple[str, ...]
    word: Variable
    columns: Sequence[Variable]
    """Those of the manifest that may be parents."""
    frames: int


@attrs.frozen(eq=False)
class View:
    """How an observed variable is made of the cepstra."""

    projection: Array
    maps: Maps = attrs.field(factory=dict)


@attrs.frozen(eq=False, kw_only=True)
class Material:
    """The clips of some whole speakers, as they are observed and labelled at present.

    The clips know their places in the whole corpus, so no result depends on how it was cut up.
    """

    outlook: Outlook
    clips: Sequence[Clip]
    transcripts: Sequence[Transcript]
    numbers: Integers
    """Each clip's number in the whole corpus, in rising order."""
    first_frames: Integers
    """Where each clip starts in the whole corpus."""
    folds: Integers
    workers: Workers
    labels: Dataset = attrs.field()
    cepstra: Sequence[Array] = ()
    views: Mapping[str, View] = attrs.field(factory=dict)
    _latest: dict[str, tuple[View, Array]] = attrs.field(factory=dict)
    """Shared with the earlier copies, which a cluster keeps, so that those hold no observations."""

    @labels.default
    def known(self) -> Dataset:
        """The manifest's columns."""
        blank = evidence({}, [clip.frames for clip in self.clips])
        return with_context(blank, [clip.utterance for clip in self.clips], self.outlook.columns)

    def frames(self, name: str) -> Array:
        """An observed variable's column."""
        view = self.views[name]
        if name not in self._latest or self._latest[name][0] is not view:
            frames = self._unadapted(name)
            if view.maps:
                talkers = self._talkers()
                adaptation.apply([view.maps[first] for first in talkers], frames, talkers.values())
            self._latest[name] = view, frames
        return self._latest[name][1]

    def picked(self, most: int) -> list[Integers]:
        """For each clip, its share of up to so many frames that lie evenly in the whole corpus."""
        stride = -(-self.outlook.frames // most)
        spans = zip(self.first_frames, self.labels.lengths, strict=True)
        return [np.arange(-first % stride, length, stride) for first, length in spans]

    def sample(self, values: Array, most: int) -> Array:
        """Of a value for each frame, those that are `picked`."""
        steps: Integers = np.concatenate(list(map(np.add, self.picked(most), self.labels.offsets)))
        return values[steps]

    def checksums(self) -> list[bytes]:
        said = ((clip.utterance.speaker, clip.utterance.context) for clip in self.clips)
        return [
            hashlib.sha256(repr((cells, words)).encode() + clip.energies.tobytes()).digest()
            for clip, cells, words in zip(self.clips, said, self.transcripts, strict=True)
        ]

    def normalised(self, front_end: FrontEnd) -> Self:
        return attrs.evolve(self, cepstra=front_end.cepstra(self.clips))

    def for_anyone(self, front_end: FrontEnd) -> Self:
        """Unadapted, and with some of the clips normalised without their speaker."""
        chosen = np.flatnonzero(self.numbers % ALONE_EVERY == 0).tolist()
        alone = front_end.cepstra([self.clips[position] for position in chosen], alone=True)
        cepstra = dict(enumerate(self.cepstra)) | dict(zip(chosen, alone, strict=True))
        views = {name: View(view.projection) for name, view in self.views.items()}
        return attrs.evolve(self, cepstra=list(cepstra.values()), views=views)

    def viewed(self, views: Mapping[str, View]) -> Self:
        return attrs.evolve(self, views=views)

    def adapted(self, name: str, tying: Tying, outline: Outline) -> Self:
        """With each talker moved towards the sounds that the frames are labelled with."""
        if not (talkers := self._talkers()):
            return self
        frames, steps = self._unadapted(name), list(talkers.values())
        sounds, speech = sounds_of(self.labels, tying), is_speech(self.labels)
        maps = adaptation.transforms(frames, sounds, speech, steps, outline, self.workers)
        adaptation.apply(maps, frames, steps)
        view = View(self.views[name].projection, dict(zip(talkers, maps, strict=True)))
        self._latest[name] = view, frames
        return self.viewed({**self.views, name: view})

    def maps(self, name: str) -> Maps:
        return self.views[name].maps

    def with_label(self, variable: Variable, codes: Callable[["Material"], Array]) -> Self:
        return attrs.evolve(self, labels=self.labels.with_column(variable, codes(self)))

    def aligned(self, model: AcousticModel) -> Self:
        """With the frames labelled by their best paths."""
        known, word, parts = self.known(), self.outlook.word, []
        word_codes = {label: code for code, label in enumerate(word.labels)}
        for clips in manageable(known.lengths, model):
            composition = spelled_out([self.transcripts[clip] for clip in clips], model)
            network = composition.network(model)
            data = known.select(name for name in known.variables if name in network.variables)
            for name in self.views:
                data = data.with_column(network.variable(name), self.frames(name))
            data = following(network, data.take(clips), np.arange(len(clips)))
            codes, _ = best_paths(network, model, data, self.workers, BEAMS, single=False)
            part = labelled(composition, model, codes, data.offsets)
            # Each composition numbers its own words.
            own = [word_codes[label] for label in part.variable("word").labels]
            words = np.array(own, code_type(word.size))[part.columns["word"]]
            parts.append(part.with_column(word, words))
        return attrs.evolve(self, labels=joined(parts, parts[0].source, renumber_rows=False))

    def _unadapted(self, name: str) -> Array:
        self._latest.pop(name, None)
        return projected(self.cepstra, self.views[name].projection)

    def _talkers(self) -> dict[int, Integers]:
        firsts = (int(self.numbers[own[0]]) for own in adaptation.talkers(self.clips))
        return dict(zip(firsts, adaptation.steps_of_talkers(self.clips), strict=True))


Materials = Spread[Material]
"""The whole corpus."""


def spelled_out(transcripts: Sequence[Transcript], model: AcousticModel) -> Composition:
    """The automata of these transcripts, with optional pauses."""
    graph = WordGraph.of_transcripts(transcripts).with_filler(PAUSE, PAUSE_LOG_WEIGHT)
    return Composition(graph, model.phones)


def in_order(corpus: Materials, task: Callable[[Material], dict[int, Value]]) -> list[Value]:
    """The values that the task gives by clips' numbers, in the order of those."""
    found = corpus.total(task, or_)
    return [found[number] for number in sorted(found)]


def by_clip(corpus: Materials, task: Callable[[Material], Sequence[Value] | Array]) -> list[Value]:
    """As `in_order`, of a task that gives a value for each of its clips."""
    return in_order(corpus, partial(_numbered, task))


def quantiles(
    corpus: Materials, measure: Callable[[Material], Array], shares: Array | float
) -> Array:
    """Those of a measure of each frame; in a large corpus, of an even sample."""
    values = np.concatenate(list(corpus.map(partial(_sample, measure))))
    return np.asarray(np.quantile(values, shares))


def label_variables(corpus: Materials) -> Mapping[str, Variable]:
    variables: Mapping[str, Variable] = next(corpus.only([0]).map(attrgetter("labels.variables")))
    return variables


def _numbered(
    task: Callable[[Material], Sequence[Value] | Array], material: Material
) -> dict[int, Value]:
    return dict(zip(material.numbers.tolist(), task(material), strict=True))


def _sample(measure: Callable[[Material], Array], material: Material) -> Array:
    return material.sample(measure(material), QUANTILE_FRAMES)
