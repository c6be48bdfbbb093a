"""Phone models and a word automaton, put together into one ordinary network."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import attrs
import numpy as np

from dbnkit.data.variable import Label, Variable
from dbnkit.distributions.base import Distribution, spans
from dbnkit.distributions.input import Input
from dbnkit.distributions.sparse import Deterministic, SparseTable
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.speech.acoustic_model import AcousticModel, Stream
from dbnkit.speech.description import PHONE_STATE, SPELLED, TRANSITION
from dbnkit.speech.lexicon import Word
from dbnkit.speech.phones import ANY_SPEECH, STATES_PER_PHONE, WORD_EDGE
from dbnkit.speech.tying import distinct
from dbnkit.speech.word_graph import WordGraph

_FLAG = (0, 1)
# The weights are stored as plain numbers, which would overflow beyond this.
_MOST_NATS = 700


@attrs.frozen(eq=False)
class Composition:
    """The variables that spell out the words of `graph` in `phones`, one frame at a time.

    A token is a pronunciation together with the automaton state that it leads to, so the arcs
    that share both also share their frames' states.
    """

    graph: WordGraph
    phones: tuple[str, ...]

    @cached_property
    def word_of_pronunciation(self) -> Integers:
        counts = [len(word.pronunciations) for word in self.graph.words]
        return np.repeat(np.arange(len(counts)), counts)

    @cached_property
    def pronounced(self) -> list[tuple[str, ...]]:
        """The phones of each pronunciation."""
        return [each.phones for word in self.graph.words for each in word.pronunciations]

    @cached_property
    def _choices(self) -> tuple[Integers, Integers, Floats, Integers]:
        """The source, token and log weight of each arc's pronunciations; then the tokens' keys."""
        arcs, count = self.graph.arcs, len(self.pronounced)
        firsts = np.searchsorted(self.word_of_pronunciation, np.arange(len(self.graph.words) + 1))
        arc, pronunciation = spans(firsts[arcs.word], firsts[arcs.word + 1])
        weights = np.array([p.weight for word in self.graph.words for p in word.pronunciations])
        keys, token = np.unique(arcs.target[arc] * count + pronunciation, return_inverse=True)
        log_weight = arcs.log_weight[arc] + np.log(weights[pronunciation])
        return arcs.source[arc], token, log_weight, keys

    @cached_property
    def target_of_token(self) -> Integers:
        return self._choices[-1] // len(self.pronounced)

    @cached_property
    def pronunciation_of_token(self) -> Integers:
        return self._choices[-1] % len(self.pronounced)

    @cached_property
    def word_of_token(self) -> Integers:
        return self.word_of_pronunciation[self.pronunciation_of_token]

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        """The variables that a pronunciation and a position in it fix."""
        neighbours = (*self.phones, WORD_EDGE)
        entries = word_variable(self.graph.words).labels
        numbers = tuple(range(STATES_PER_PHONE))
        states: list[tuple[Label, ...]] = [self.phones, numbers, neighbours, neighbours, entries]
        return {name: Variable(name, labels) for name, labels in zip(SPELLED, states, strict=True)}

    @cached_property
    def starts(self) -> Integers:
        """Where each pronunciation's positions start in `spelled`, and lastly their number."""
        return np.cumsum([0, *(STATES_PER_PHONE * len(phones) for phones in self.pronounced)])

    @cached_property
    def spelled(self) -> Mapping[str, Integers]:
        """Every position of every pronunciation, with the codes of `variables` there."""
        codes = {phone: code for code, phone in enumerate(self.phones)}
        stand_in = codes[ANY_SPEECH]
        listed = [codes.get(phone, stand_in) for phones in self.pronounced for phone in phones]
        phone = np.repeat(listed, STATES_PER_PHONE)
        left, right = np.roll(phone, STATES_PER_PHONE), np.roll(phone, -STATES_PER_PHONE)
        lengths = np.diff(self.starts)
        pronunciation, position = spans(np.zeros_like(lengths), lengths)
        left[position < STATES_PER_PHONE] = len(self.phones)
        right[position >= lengths[pronunciation] - STATES_PER_PHONE] = len(self.phones)
        entries = {entry: code for code, entry in enumerate(self.variables["word"].labels)}
        word = np.array([entries[each.entry or ANY_SPEECH] for each in self.graph.words])
        return {
            "pronunciation": pronunciation,
            "position": position,
            "phone": phone,
            "state": position % STATES_PER_PHONE,
            "left": left,
            "right": right,
            "word": word[self.word_of_pronunciation[pronunciation]],
        }

    def rows(self, token: Integers, position: Integers) -> Integers:
        """Where these frames are in `spelled`."""
        return self.starts[self.pronunciation_of_token[token]] + position

    def network(self, model: AcousticModel) -> Network:
        """The whole network. The static variable `automaton` picks a start of the graph."""
        distributions = {**self._words, **self._positions, **model.chains}
        variables = {name: each.variable(name) for name, each in distributions.items()}
        for name, stream in model.streams.items():
            sound, component = stream_variables(name)
            mixtures = stream.mixtures.network
            distributions[sound] = self._sound(stream, variables)
            distributions[component] = attrs.evolve(mixtures["component"], parents=[sound])
            distributions[name] = attrs.evolve(mixtures["observation"], parents=[sound, component])
        final = {
            "token": _weights(self.graph.final[self.target_of_token]),
            "word_transition": np.array(_FLAG),
        }
        return Network(distributions, final=final)

    @cached_property
    def _words(self) -> dict[str, Distribution]:
        """`origin` is the token that goes on, or else the state that the next word leaves from."""
        source, token, log_weight, keys = self._choices
        tokens, count = np.arange(len(keys)), len(keys)
        origins = count + self.graph.state_count
        starts = self.graph.starts
        first = self._departures([np.arange(len(starts))], starts)
        later = self._departures([tokens, np.ones_like(tokens)], self.target_of_token)
        stays = ([tokens, np.zeros_like(tokens), tokens], np.zeros(count))
        choices = [([tokens, tokens], np.zeros(count)), ([count + source, token], log_weight)]
        return {
            "automaton": Input(states=len(starts), static=True),
            "origin": _weighted(
                [stays, *later],
                ["token[-1]", "word_transition[-1]"],
                origins,
                initial=_weighted(first, ["automaton"], origins),
            ),
            "token": _weighted(choices, ["origin"], count),
            "pronunciation": _fixed(
                [tokens, self.pronunciation_of_token], ["token"], len(self.pronounced)
            ),
        }

    def _departures(
        self, parents: list[Integers], states: Integers
    ) -> list[tuple[list[Integers], Floats]]:
        tokens, back_off = len(self.target_of_token), self.graph.back_off
        parts = [([*parents, tokens + states], np.zeros(len(states)))]
        if back_off is not None:
            shared = np.full(len(states), tokens + back_off.state)
            parts.append(([*parents, shared], back_off.log_weights[states]))
        return parts

    @cached_property
    def _positions(self) -> dict[str, Distribution]:
        spelled, lengths = self.spelled, np.diff(self.starts)
        place = [spelled["pronunciation"], spelled["position"]]
        last = spelled["position"] == lengths[spelled["pronunciation"]] - 1
        both = [np.tile(column, 2) for column in place]
        moves = np.repeat(_FLAG, len(last))
        positions = int(lengths.max())
        following = np.full((positions, 2, 2), -1)
        following[:, 0, 0] = np.arange(positions)
        following[:-1, 1, 0] = np.arange(1, positions)
        following[:, 1, 1] = 0
        return {
            "position": Deterministic(
                following,
                parents=["position[-1]", f"{TRANSITION}[-1]", "word_transition[-1]"],
                states=positions,
                initial=Deterministic(entries=[[0]], states=positions),
            ),
            **{
                name: _fixed(
                    [*place, spelled[name]], ["pronunciation", "position"], variable.labels
                )
                for name, variable in self.variables.items()
            },
            "word_transition": _fixed(
                [*both, moves, moves * np.tile(last, 2)],
                ["pronunciation", "position", TRANSITION],
                _FLAG,
            ),
        }

    def _sound(self, stream: Stream, variables: Mapping[str, Variable]) -> Distribution:
        """The tying, listed for the combinations of its parents that these words can reach."""
        parents = [*PHONE_STATE, *stream.tying.gains]
        fixed = [name for name in parents if name in SPELLED]
        free = [name for name in parents if name not in SPELLED]
        first, _ = distinct([self.spelled[name] for name in fixed])
        sizes = [len(first), *(variables[name].size for name in free)]
        row, *others = np.indices(sizes).reshape(len(sizes), -1)
        columns = {name: self.spelled[name][first[row]] for name in fixed}
        columns |= dict(zip(free, others, strict=True))
        sounds = stream.tying.sounds(columns, variables)
        return _fixed([*(columns[name] for name in parents), sounds], parents, stream.tying.size)


def word_variable(words: Iterable[Word]) -> Variable:
    """Its states are the lexicon's entries, and one for all the words that it lacks."""
    return Variable("word", tuple(dict.fromkeys(word.entry or ANY_SPEECH for word in words)))


def stream_variables(observed: str) -> tuple[str, str]:
    """The names of an observed variable's sound and mixture component."""
    prefix = "" if observed == "observation" else f"{observed}."
    return f"{prefix}sound", f"{prefix}component"


def _weights(log_weights: Floats) -> Floats:
    return np.where(np.isfinite(log_weights), np.exp(log_weights.clip(-_MOST_NATS, _MOST_NATS)), 0)


def _fixed(
    columns: Sequence[Integers], parents: Sequence[str], states: int | tuple[Label, ...]
) -> Distribution:
    return Deterministic(entries=np.column_stack(columns), parents=parents, states=states)


def _weighted(
    parts: Sequence[tuple[list[Integers], Floats]],
    parents: Sequence[str],
    states: int,
    initial: Distribution | None = None,
) -> Distribution:
    return SparseTable(
        entries=np.concatenate([np.column_stack(columns) for columns, _ in parts]),
        probabilities=_weights(np.concatenate([log_weights for _, log_weights in parts])),
        parents=parents,
        states=states,
        normalised=False,
        frozen=True,
        initial=initial,
    )
