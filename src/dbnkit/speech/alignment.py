"""Finding when each word and phone of a transcript is said."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import attrs
import numpy as np

from dbnkit.distributions.base import spans
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.workers import Workers
from dbnkit.speech.clips import Clip
from dbnkit.speech.composition import Composition
from dbnkit.speech.confidence import phone_confidences
from dbnkit.speech.corpus import Corpus, Failure, Utterance
from dbnkit.speech.description import TRANSITION
from dbnkit.speech.features import FRAME_SHIFT
from dbnkit.speech.lexicon import Word
from dbnkit.speech.paths import best_paths, evidence, following, manageable, with_context
from dbnkit.speech.phones import ANY_SPEECH, STATES_PER_PHONE
from dbnkit.speech.portions import outcomes_by_id, portions, reachable
from dbnkit.speech.recogniser import Recogniser
from dbnkit.speech.results import Aligning, Alignment, Interval
from dbnkit.speech.transcripts import Transcript, transcribed, unknown_words
from dbnkit.speech.word_graph import ASIDE, PAUSE, PAUSE_LOG_WEIGHT, WordGraph

WINDOW_FRAMES = 6000
SETTLED_SHARE = 0.8
"""Of a window that is not the last, the share whose words are kept."""
BEAMS = (100.0, 1500.0, None)
STRAY_FRAMES = 100
"""A path with more unspecified speech may have run ahead of the words, or got stuck at one."""
ASIDE_LOG_WEIGHT = -65.0
"""Dear, but well within the beam."""
DOUBTFUL = 0.3


class _Said(NamedTuple):
    """A word or a filler on a path: its phones, their bounds in frames, and their confidences."""

    word: Word
    phones: tuple[str, ...]
    bounds: list[int]
    confidences: list[float]

    @property
    def is_filler(self) -> bool:
        return self.word is PAUSE or self.word is ASIDE

    @property
    def frames(self) -> int:
        return self.bounds[-1] - self.bounds[0]

    @property
    def confidence(self) -> float:
        lengths = (b - a for a, b in pairwise(self.bounds))
        total = sum(c * length for c, length in zip(self.confidences, lengths, strict=True))
        return total / self.frames


@attrs.define
class _Job:
    """A clip that is aligned a window at a time, so that memory does not grow with its length."""

    clip: Clip
    cepstra: Array
    transcript: Transcript
    said: list[_Said] = attrs.field(factory=list)
    frame: int = 0
    reach: int = 2
    """How many times its share of the remaining words a window is offered."""
    failure: Failure | None = None

    @property
    def is_last(self) -> bool:
        return self.clip.frames - self.frame <= WINDOW_FRAMES

    @property
    def frames(self) -> int:
        return min(WINDOW_FRAMES, self.clip.frames - self.frame)

    @property
    def offered(self) -> Transcript:
        rest = self.transcript[len(self.said) :]
        share = self.frames / (self.clip.frames - self.frame)
        return rest[: self.reach * (int(share * len(rest)) + 1)]

    @property
    def limit(self) -> int:
        """The frame up to which the window's words are settled."""
        return self.frame + (self.frames if self.is_last else int(SETTLED_SHARE * self.frames))

    def needs(self, beam: float | None, path: Sequence[_Said]) -> bool:
        """Whether to search again. The exact search is slow, and spares a path that caught up."""
        doubted = path if beam else [each for each in path if each.bounds[-1] > self.limit]
        aside = sum(each.frames for each in doubted if each.word is ASIDE)
        unknown = max((each.frames for each in doubted if not each.word.entry), default=0)
        return not path or aside > STRAY_FRAMES or unknown > 2 * STRAY_FRAMES

    def take(self, path: Sequence[_Said]) -> None:
        """Keep the start of a window's path, which the frames after the window would not change."""
        words, offered = [each for each in path if not each.is_filler], len(self.offered)
        if len(words) == offered and len(self.said) + offered < len(self.transcript):
            self.reach *= 2
            return
        limit = self.limit
        across = [each.bounds[0] for each in words if each.bounds[0] < limit < each.bounds[-1]]
        stop = across[0] if across and across[0] > self.frame else limit
        self.said += [each for each in words if each.bounds[0] < stop]
        self.frame = max(stop, self.said[-1].bounds[-1] if self.said else 0)

    def fail(self) -> None:
        sure = [i for i, each in enumerate(self.said) if each.confidence > DOUBTFUL]
        word = sure[-1] + 1 if sure else 0
        time = self.clip.utterance.start + FRAME_SHIFT * (word and self.said[word - 1].bounds[-1])
        rest = " ".join(each.spelling for each in self.transcript[word : word + 5])
        self.failure = Failure(
            self.clip.utterance.id,
            f"The audio ends before the transcript does. They part at about {time:.1f} s, at "
            f"word {word + 1:,} ('{rest}'). Check the transcript from there.",
        )


def align_corpus(recogniser: Recogniser, corpus: Corpus, workers: Workers) -> Aligning:
    unknown = unknown_words(corpus.utterances, recogniser.lexicon)
    work = portions(reachable(corpus.utterances, workers))
    outcomes = outcomes_by_id(partial(_outcomes, recogniser), work, workers, "Aligning")
    alignments, failures = [], list(corpus.failures)
    for utterance in corpus.utterances:
        if isinstance(outcome := outcomes[utterance.id], Failure):
            failures.append(outcome)
        else:
            alignments.append(attrs.evolve(outcome, utterance=utterance))
    return Aligning(tuple(alignments), tuple(failures), unknown)


def _outcomes(
    recogniser: Recogniser, portion: Sequence[Utterance], workers: Workers
) -> dict[str, Alignment | Failure]:
    usable = transcribed(portion, recogniser.lexicon, recogniser.front_end.rate, workers)
    cepstra = recogniser.front_end.cepstra(usable.clips)
    jobs = list(map(_Job, usable.clips, cepstra, usable.transcripts))
    while waiting := [job for job in jobs if job.frame < job.clip.frames and not job.failure]:
        alike = [job for job in waiting if job.is_last == waiting[0].is_last]
        for run in manageable(np.array([job.frames for job in alike]), recogniser.model):
            batch = [alike[position] for position in run]
            for job, path in zip(batch, _widened(recogniser, batch, workers), strict=True):
                job.take(path) if path else job.fail()
    outcomes = {job.clip.utterance.id: job.failure or _alignment(job) for job in jobs}
    return outcomes | {each.id: each for each in usable.failures}


def _widened(recogniser: Recogniser, jobs: Sequence[_Job], workers: Workers) -> list[list[_Said]]:
    """The best path through each job's next window; an empty one if there is none."""
    paths: dict[int, list[_Said]] = {position: [] for position in range(len(jobs))}
    for beam in BEAMS:
        if again := [i for i, path in paths.items() if jobs[i].needs(beam, path)]:
            found = _paths(recogniser, [jobs[i] for i in again], beam, workers)
            paths |= {i: path for i, path in zip(again, found, strict=True) if path}
    return list(paths.values())


def _paths(
    recogniser: Recogniser, jobs: Sequence[_Job], beam: float | None, workers: Workers
) -> list[list[_Said]]:
    """The paths within the beam, of windows that are all their clips' last, or none of them."""
    model = recogniser.model
    graph = WordGraph.of_transcripts([job.offered for job in jobs])
    graph = graph.with_filler(PAUSE, PAUSE_LOG_WEIGHT).with_filler(ASIDE, ASIDE_LOG_WEIGHT)
    composition = Composition(graph, model.phones)
    network = composition.network(model)
    if not jobs[0].is_last:
        network = attrs.evolve(network, final={})  # The window may end within any word.
    observations = model.observations([job.cepstra[job.frame :][: job.frames] for job in jobs])
    data = evidence(observations, [job.frames for job in jobs])
    data = with_context(data, [job.clip.utterance for job in jobs], recogniser.column_variables)
    codes, found = best_paths(
        network, model, following(network, data, np.arange(len(jobs))), workers, [beam]
    )

    stops = _last_word_ends(composition, codes, data.offsets)
    steps = spans(data.offsets[:-1][found], stops[found])[1]
    states = np.append(0, 1 + np.flatnonzero(codes[TRANSITION][steps]))
    bounds = states[::STATES_PER_PHONE]
    ends = steps[bounds[1:] - 1]
    token = codes["token"][ends]
    rows = composition.rows(token, codes["position"][ends])
    heard = {name: frames[steps] for name, frames in observations.items()}
    confidences = phone_confidences(model, heard, composition.spelled["phone"][rows], states)

    paths: list[list[_Said]] = [[] for _ in jobs]
    for last in np.flatnonzero(np.isin(rows + 1, composition.starts)):
        sequence = data.offsets.searchsorted(ends[last], "right") - 1
        phones = composition.pronounced[composition.pronunciation_of_token[token[last]]]
        first, skipped = last + 1 - len(phones), ends[last] + 1 - bounds[last + 1]
        shift = jobs[sequence].frame - data.offsets[sequence] + skipped
        paths[sequence].append(
            _Said(
                graph.words[composition.word_of_token[token[last]]],
                phones,
                (bounds[first : last + 2] + shift).tolist(),
                confidences[first : last + 1].tolist(),
            )
        )
    for sequence in np.flatnonzero(found & (stops < data.offsets[1:])).tolist():
        job, stop = jobs[sequence], stops[sequence]
        word = graph.words[composition.word_of_token[codes["token"][stop]]]
        span = [job.frame + int(stop - data.offsets[sequence]), job.frame + job.frames]
        paths[sequence].append(_Said(word, (ANY_SPEECH,), span, [0.0]))
    return paths


def _last_word_ends(
    composition: Composition, codes: Mapping[str, Array], offsets: Integers
) -> Integers:
    """For each sequence, the step after its last whole word or filler."""
    moves = np.flatnonzero(codes[TRANSITION] == 1)
    rows = composition.rows(codes["token"][moves], codes["position"][moves])
    ends = np.append(0, moves[np.isin(rows + 1, composition.starts)] + 1)
    last = ends[ends.searchsorted(offsets[1:], "right") - 1]
    return np.asarray(np.maximum(last, offsets[:-1]))


def _alignment(job: _Job) -> Alignment:
    utterance, words, phones = job.clip.utterance, [], []
    for said in job.said:
        start, stop, confidence = said.bounds[0], said.bounds[-1], said.confidence
        words.append(Interval.of_frames(said.word.spelling, start, stop, confidence, utterance))
        if not said.word.entry:
            phones.append(words[-1]._replace(label=ANY_SPEECH))
            continue
        parts = zip(said.phones, pairwise(said.bounds), said.confidences, strict=True)
        phones += [Interval.of_frames(phone, *span, sure, utterance) for phone, span, sure in parts]
    return Alignment(utterance, tuple(words), tuple(phones), job.clip.file_duration)
