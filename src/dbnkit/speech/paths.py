"""Running the engine on speech, with a wider beam for whatever falls out of a narrow one."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import MISSING, Variable, code_type
from dbnkit.distributions.base import spans
from dbnkit.inference.engine import Engine
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Integers, Mask
from dbnkit.runtime.workers import Workers
from dbnkit.speech.acoustic_model import AcousticModel
from dbnkit.speech.composition import Composition, stream_variables
from dbnkit.speech.corpus import Utterance
from dbnkit.speech.description import MOST_COMBINATIONS, PHONE_STATE, TRANSITION
from dbnkit.speech.phones import SILENCE
from dbnkit.speech.tying import Tying, distinct
from dbnkit.structure.node import Node

PART_FRAMES = 300_000


def evidence(observations: Mapping[str, Array], lengths: Sequence[int]) -> Dataset:
    """Observations that are laid end to end, as sequences of these lengths."""
    variables = {name: Variable(name, dimensions=x.shape[1]) for name, x in observations.items()}
    return Dataset(variables, observations, np.cumsum([0, *lengths]))


def with_context(
    data: Dataset, utterances: Sequence[Utterance], columns: Sequence[Variable]
) -> Dataset:
    """The data with these columns of the manifest. A label that training never met is missing."""
    for variable in columns:
        codes = {label: code for code, label in enumerate(variable.labels)}
        cells = [codes.get(each.context.get(variable.name, ""), MISSING) for each in utterances]
        data = data.with_column(variable, np.array(cells, dtype=code_type(variable.size)))
    return data


def following(network: Network, data: Dataset, automata: Integers) -> Dataset:
    """The data, with the automaton that each sequence follows."""
    variable = network.variable("automaton")
    return data.with_column(variable, automata.astype(code_type(variable.size)))


def components(model: AcousticModel) -> list[str]:
    return [stream_variables(name)[1] for name in model.streams]


def manageable(lengths: Integers, model: AcousticModel) -> list[Integers]:
    """Runs of sequences whose transcripts make a network small enough to compile at once."""
    hidden = (each.variable(name).size for name, each in model.chains.items() if name != TRANSITION)
    frames = PART_FRAMES // min(math.prod(hidden), MOST_COMBINATIONS)
    numbers = (np.cumsum(lengths) - lengths) // frames
    return np.split(np.arange(len(lengths)), np.flatnonzero(np.diff(numbers)) + 1)


def best_paths(
    network: Network,
    model: AcousticModel,
    data: Dataset,
    workers: Workers,
    beams: Sequence[float | None],
    *,
    most_active: int | None = None,
    single: bool = True,
) -> tuple[dict[str, Array], Mask]:
    """The codes of `token`, `position` and the model's chains, and which sequences have a path."""
    names = ["token", "position", *model.chains]
    static = {name for name in names if network[name].static}
    codes = {
        name: np.full(data.sequence_count if name in static else data.step_count, MISSING, np.int32)
        for name in names
    }
    found = np.zeros(data.sequence_count, dtype=bool)
    for beam in beams:
        lost = np.flatnonzero(~found)
        if not len(lost):
            break
        part = data.take(lost) if found.any() else data
        engine = Engine(
            network,
            part,
            variables=names,
            summed=components(model),
            beam=beam,
            max_active=most_active,
            single=single,
        )
        paths = engine.viterbi(network, workers=workers)
        steps = spans(data.offsets[lost], data.offsets[lost + 1])[1]
        for name in names:
            codes[name][lost if name in static else steps] = paths.values[name]
        found[lost] = paths.log_probs > -np.inf
    return codes, found


def labelled(
    composition: Composition, model: AcousticModel, codes: Mapping[str, Array], offsets: Integers
) -> Dataset:
    """Paths as complete data for every variable that a sound may depend on.

    A sequence without a path has labels that mean nothing.
    """
    codes = {name: np.maximum(column, 0) for name, column in codes.items()}
    rows = composition.rows(codes["token"], codes["position"])
    variables = {name: chain.variable(name) for name, chain in model.chains.items()}
    columns = {name: codes[name] for name in variables}
    columns |= {name: composition.spelled[name][rows] for name in composition.variables}
    variables = {**composition.variables, **variables}
    small = {name: columns[name].astype(code_type(each.size)) for name, each in variables.items()}
    return Dataset(variables, small, offsets)


def is_speech(labels: Dataset) -> Mask:
    return np.asarray(labels.columns["phone"] != labels.variable("phone").labels.index(SILENCE))


def sounds_of(labels: Dataset, tying: Tying) -> Integers:
    """The sound of each labelled frame."""
    columns = {name: labels.aligned(Node(name)) for name in (*PHONE_STATE, *tying.gains)}
    first, combination = distinct(list(columns.values()))
    listed = {name: column[first] for name, column in columns.items()}
    return tying.sounds(listed, labels.variables)[combination]
