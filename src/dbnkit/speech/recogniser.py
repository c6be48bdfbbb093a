"""A trained recogniser and aligner."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import attrs

from dbnkit.data.variable import Variable
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError, listing, warn
from dbnkit.speech.acoustic_model import AcousticModel
from dbnkit.speech.composition import Composition
from dbnkit.speech.corpus import Failure
from dbnkit.speech.description import PHONE_STATE
from dbnkit.speech.features import CONTEXT
from dbnkit.speech.front_end import FrontEnd
from dbnkit.speech.lexicon import Lexicon, Word
from dbnkit.speech.word_graph import PAUSE, WordGraph

MOST_LOOP_WORDS = 5000


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Recogniser:
    """An acoustic `model` with its front end and lexicon.

    The `adapted` model, if there is one, is for a second pass over speakers who say enough.
    `columns` are those of the manifest that the models depend on. `words` were heard in training,
    `unknown_words` were not in the lexicon, and `failures` were left out.
    """

    front_end: FrontEnd
    lexicon: Lexicon
    model: AcousticModel
    adapted: AcousticModel | None = None
    columns: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    unknown_words: tuple[str, ...] = ()
    failures: tuple[Failure, ...] = ()

    def __attrs_post_init__(self) -> None:
        width = (2 * CONTEXT + 1) * len(self.front_end.mean)
        for model in filter(None, (self.model, self.adapted)):
            if any(len(stream.projection) != width for stream in model.streams.values()):
                raise DbnkitError("The acoustic model does not suit the front end.")
            if not set(self.columns) <= model.chains.keys():
                raise DbnkitError("The acoustic model lacks one of its columns.")

    def __repr__(self) -> str:
        return (
            f"<Recogniser of {len(self.model.phones)} phones, {self.parameter_count:,} parameters>"
        )

    @property
    def parameter_count(self) -> int:
        return sum(model.parameter_count for model in (self.model, self.adapted) if model)

    @property
    def column_variables(self) -> list[Variable]:
        return [self.model.chains[name].variable(name) for name in self.columns]

    @property
    def parents(self) -> Mapping[str, tuple[str, ...]]:
        """What each observed variable's sound turned out to depend on."""
        return {
            name: (*PHONE_STATE, *each.tying.gains) for name, each in self.model.streams.items()
        }

    def with_words(self, lexicon: Lexicon) -> Self:
        """A copy that also knows these words, and prefers these pronunciations."""
        phones = {phone for each in lexicon.entries.values() for p in each for phone in p.phones}
        if phones and not phones & set(self.model.phones[2:]):
            raise DbnkitError(
                f"The lexicon's phones ({listing(sorted(phones))}) are not the model's "
                f"({listing(self.model.phones[2:])}). Spell the words in the model's phones."
            )
        if unheard := phones - set(self.model.phones):
            warn(
                f"The lexicon has phones that training never heard ({listing(sorted(unheard))}). "
                "They are taken as unspecified speech; check their spelling."
            )
        entries = {**self.lexicon.entries, **lexicon.entries}
        joined = Lexicon(entries, english=self.lexicon.english or lexicon.english)
        added = lexicon.entries if len(lexicon.entries) <= MOST_LOOP_WORDS else ()
        return attrs.evolve(self, lexicon=joined, words=tuple(sorted({*self.words, *added})))

    @cached_property
    def vocabulary(self) -> Sequence[Word]:
        """The lexicon's words, or those heard in training if it is a whole language's."""
        entries = self.lexicon.entries
        small = len(entries) <= MOST_LOOP_WORDS and not self.lexicon.english
        words = map(self.lexicon.find, entries if small else self.words)
        return [word for word in words if word.pronunciations != PAUSE.pronunciations]

    @cached_property
    def network(self) -> Network:
        """The whole network for a loop over the vocabulary, to look at or to run by other means."""
        loop = WordGraph.of_choice(self.vocabulary, repeated=True).with_filler(PAUSE, 0)
        return Composition(loop, self.model.phones).network(self.model)
