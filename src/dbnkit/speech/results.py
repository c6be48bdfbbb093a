"""What decoding and alignment give: an outcome for every utterance."""

from typing import NamedTuple

import attrs
import polars as pl

from dbnkit.language.word_error import WordError
from dbnkit.speech.corpus import Failure, Seconds, Utterance
from dbnkit.speech.features import FRAME_SHIFT


class Interval(NamedTuple):
    """A word or a phone. Its times count from the start of the recording."""

    label: str
    start: Seconds
    end: Seconds
    confidence: float

    @classmethod
    def of_frames(
        cls, label: str, start: int, stop: int, confidence: float, utterance: Utterance
    ) -> "Interval":
        first, last = utterance.start + start * FRAME_SHIFT, utterance.start + stop * FRAME_SHIFT
        return cls(label, round(first * 1000) / 1000, round(last * 1000) / 1000, confidence)


@attrs.frozen
class Alignment:
    """The words of a transcript, as it spells them, and their phones. Pauses are the gaps."""

    utterance: Utterance
    words: tuple[Interval, ...]
    phones: tuple[Interval, ...]
    file_duration: Seconds


@attrs.frozen
class Aligning:
    alignments: tuple[Alignment, ...]
    failures: tuple[Failure, ...]
    unknown_words: tuple[str, ...]
    """Words that the lexicon lacks. They are aligned as unspecified speech."""


class Hypothesis(NamedTuple):
    """A sentence, and the log-likelihood of the audio if that was said."""

    text: str
    acoustic: float


@attrs.frozen
class Transcription:
    """The likeliest `words`; `hypotheses` holds that sentence and then its nearest rivals."""

    utterance: Utterance
    words: tuple[Interval, ...]
    hypotheses: tuple[Hypothesis, ...]
    reference: str | None
    """The utterance's own text, spelled as the decoder would spell it."""

    @property
    def text(self) -> str:
        return self.hypotheses[0].text


@attrs.frozen
class Decoding:
    """`word_error` is over the utterances that have a text. The words of a failure are deleted."""

    transcriptions: tuple[Transcription, ...]
    failures: tuple[Failure, ...]
    word_error: WordError | None

    def texts(self) -> pl.DataFrame:
        """A row for each utterance: `id` and `text`."""
        rows = [(each.utterance.id, each.text) for each in self.transcriptions]
        return pl.DataFrame(rows, {"id": pl.String, "text": pl.String}, orient="row")

    def n_best(self) -> pl.DataFrame:
        """A row for each hypothesis, with the manifest's context, as `rescore` takes them."""
        rows = []
        for each in self.transcriptions:
            known = {**each.utterance.context, "speaker": each.utterance.speaker}
            known |= {"reference": each.reference}
            cells = {name: cell for name, cell in known.items() if cell is not None}
            rows += [{"id": each.utterance.id, **cells, **h._asdict()} for h in each.hypotheses]
        return pl.from_dicts(rows, infer_schema_length=None)
