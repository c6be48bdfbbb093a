"""Cutting a corpus into portions that are worked on one at a time, so that memory stays bounded."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

import attrs

from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.progress import stage
from dbnkit.runtime.spread import spread
from dbnkit.runtime.workers import Workers, is_cluster, pooled
from dbnkit.speech.audio import rate_and_duration
from dbnkit.speech.clips import person_of
from dbnkit.speech.corpus import Seconds, Utterance

PORTION: Seconds = 900

Outcome = TypeVar("Outcome")


def reachable(utterances: Sequence[Utterance], workers: Workers) -> Sequence[Utterance]:
    """The utterances, with paths that a cluster's workers find from their own folders."""
    if not is_cluster(workers):
        return utterances
    return [attrs.evolve(each, audio=each.audio.absolute()) for each in utterances]


def outcomes_by_id(
    task: Callable[..., Mapping[str, Outcome]],
    work: Sequence[Sequence[object]],
    workers: Workers,
    description: str,
) -> dict[str, Outcome]:
    """What `task(portion, workers=...)` gives for all the portions of some work."""
    found: dict[str, Outcome] = {}
    # A cluster's workers take a portion each, and threads share one.
    across, within = (workers, 1) if is_cluster(workers) else (1, workers)
    with pooled(within) as pool, stage(description, sum(map(len, work))) as advance:
        for outcomes in spread(work, across).map(partial(task, workers=pool)):
            found |= outcomes
            advance(len(outcomes))
    return found


def portions(
    utterances: Sequence[Utterance], *, whole_speakers: bool = False
) -> list[list[Utterance]]:
    """Speakers together. One who fills two portions or more is cut into even parts, if allowed."""
    speakers: dict[str, list[Utterance]] = {}
    for utterance in utterances:
        speakers.setdefault(person_of(utterance), []).append(utterance)
    found: list[list[Utterance]] = []
    filled = PORTION
    for own in speakers.values():
        durations = list(map(_duration, own))
        total, said, part = sum(durations), 0.0, 0
        parts = 1 if whole_speakers else max(1, int(total // PORTION))
        for position, (utterance, duration) in enumerate(zip(own, durations, strict=True)):
            reached = min(parts - 1, int(said * parts / total)) if parts > 1 else 0
            if reached > part or (position == 0 and filled >= PORTION):
                found.append([])
                filled, part = 0, reached
            found[-1].append(utterance)
            filled, said = filled + duration, said + duration
    return found


def _duration(utterance: Utterance) -> Seconds:
    try:
        _, length = rate_and_duration(utterance)
    except DbnkitError:  # Listening names the cause.
        return 0
    return max(0, min(utterance.end or length, length) - max(utterance.start, 0))
