"""Word error: how far hypotheses are from what was said."""

from collections.abc import Iterable, Sequence

import attrs

from dbnkit.runtime.errors import DbnkitError


@attrs.frozen
class WordError:
    """The fewest edits that turn the references, of `words` words in all, into the hypotheses."""

    substitutions: int
    deletions: int
    insertions: int
    words: int

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float:
        """Errors per reference word. Insertions can take it above one."""
        return self.errors / max(self.words, 1)

    def __str__(self) -> str:
        return (
            f"{self.rate:.2%} of {self.words:,} words ({self.substitutions:,} substitutions, "
            f"{self.deletions:,} deletions, {self.insertions:,} insertions)"
        )


def word_error(references: Sequence[str], hypotheses: Sequence[str]) -> WordError:
    """The errors of each hypothesis against its reference, summed. Either may be empty."""
    return total_error(word_edits(references, hypotheses))


def total_error(parts: Iterable[WordError]) -> WordError:
    edits = list(parts)
    return WordError(
        sum(each.substitutions for each in edits),
        sum(each.deletions for each in edits),
        sum(each.insertions for each in edits),
        sum(each.words for each in edits),
    )


def word_edits(references: Sequence[str], hypotheses: Sequence[str]) -> list[WordError]:
    """The errors of each hypothesis against its reference."""
    import jiwer

    if len(references) != len(hypotheses):
        raise DbnkitError(
            f"There are {len(references):,} references but {len(hypotheses):,} hypotheses. "
            "Give one of each for every utterance."
        )
    if not references:
        return []
    # jiwer splits on single spaces only.
    aligned = jiwer.process_words(
        [" ".join(text.split()) for text in references],
        [" ".join(text.split()) for text in hypotheses],
    )
    edits = []
    for reference, chunks in zip(aligned.references, aligned.alignments, strict=True):
        spans = dict.fromkeys(("equal", "substitute", "delete", "insert"), 0)
        for chunk in chunks:
            spans[chunk.type] += max(
                chunk.ref_end_idx - chunk.ref_start_idx, chunk.hyp_end_idx - chunk.hyp_start_idx
            )
        edits.append(
            WordError(spans["substitute"], spans["delete"], spans["insert"], len(reference))
        )
    return edits
