"""Times of words or phones as CTM: recording, channel, start, duration, label, confidence."""

import re
from collections.abc import Iterable
from urllib.parse import quote

from dbnkit.runtime.files import PathLike, replacing
from dbnkit.speech.corpus import Utterance
from dbnkit.speech.results import Interval

# Spaces would split a field, and a leading semicolon can make a line a comment.
_UNSAFE = re.compile(r"\s|^;")


def write_ctm(timed: Iterable[tuple[Utterance, Iterable[Interval]]], path: PathLike) -> None:
    rows = sorted(
        (_field(utterance.recording), start, end, _field(label), confidence)
        for utterance, intervals in timed
        for label, start, end, confidence in intervals
    )
    lines = (
        f"{recording} 1 {start:.3f} {end - start:.3f} {label} {confidence:.2f}\n"
        for recording, start, end, label, confidence in rows
    )
    with replacing(path) as draft:
        draft.write_text("".join(lines), encoding="utf-8")


def _field(text: str) -> str:
    return _UNSAFE.sub(lambda match: quote(match[0]), text)
