"""Cutting a corpus into portions that are worked on one at a time, so that memory stays bounded."""

from collections.abc import Sequence

from dbnkit.runtime.errors import DbnkitError
from dbnkit.speech.audio import rate_and_duration
from dbnkit.speech.corpus import Seconds, Utterance

PORTION: Seconds = 900


def portions(utterances: Sequence[Utterance]) -> list[list[Utterance]]:
    """Whole speakers together. One who fills two portions or more is cut into even parts."""
    speakers: dict[str | int, list[Utterance]] = {}
    for position, utterance in enumerate(utterances):
        speakers.setdefault(utterance.speaker or position, []).append(utterance)
    found: list[list[Utterance]] = []
    filled = PORTION
    for own in speakers.values():
        durations = list(map(_duration, own))
        total, said, part = sum(durations), 0.0, 0
        parts = max(1, int(total // PORTION))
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
