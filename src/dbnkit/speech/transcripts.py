"""Clips with the words that are said in them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dbnkit.runtime.errors import counted, listing, warn
from dbnkit.runtime.workers import Workers
from dbnkit.speech.clips import Clip, listen
from dbnkit.speech.corpus import Failure, Utterance
from dbnkit.speech.features import FRAME_SHIFT
from dbnkit.speech.lexicon import Lexicon, Word
from dbnkit.speech.phones import STATES_PER_PHONE

Transcript = list[Word]


class Transcribed(NamedTuple):
    clips: list[Clip]
    transcripts: list[Transcript]
    failures: list[Failure]


def transcribed(
    utterances: Sequence[Utterance], lexicon: Lexicon, rate: int, workers: Workers
) -> Transcribed:
    """The clips that can hold their transcripts."""
    words = {each.id: lexicon.words(each.text or "") for each in utterances}
    clips, unheard = listen(utterances, rate, workers)
    result = Transcribed([], [], unheard)
    for clip in clips:
        key = clip.utterance.id
        if not words[key]:
            cause = "It has no transcript. Give it under `text`, or in a .txt file for a folder."
            result.failures.append(Failure(key, cause))
        elif clip.frames < fewest_frames(words[key]):
            cause = (
                f"It is too short for its {counted(len(words[key]), 'word')}: it lasts "
                f"{clip.frames * FRAME_SHIFT:.2f} s of at least "
                f"{fewest_frames(words[key]) * FRAME_SHIFT:.2f}."
            )
            result.failures.append(Failure(key, cause))
        else:
            result.clips.append(clip)
            result.transcripts.append(words[key])
    return result


def fewest_frames(words: Sequence[Word]) -> int:
    return STATES_PER_PHONE * sum(min(len(p.phones) for p in w.pronunciations) for w in words)


def unknown_words(utterances: Iterable[Utterance], lexicon: Lexicon) -> tuple[str, ...]:
    """The words that the lexicon lacks, commonest first. A warning lists them too."""
    transcripts = (lexicon.words(each.text or "") for each in utterances)
    counts = Counter(word.spelling for words in transcripts for word in words if not word.entry)
    unknown = tuple(spelling for spelling, _ in counts.most_common())
    if unknown:
        warn(
            f"The lexicon lacks {counted(len(unknown), 'word')}: {listing(unknown, most=100)}. "
            "Each is taken as unspecified speech; add its phones to the lexicon to do better."
        )
    return unknown
