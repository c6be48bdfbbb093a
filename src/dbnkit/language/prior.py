"""What a sentence's known context says of its unknown context, before any word is heard."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from dbnkit.counting.rows import distinct_rows
from dbnkit.data.variable import MISSING
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.runtime.limits import MAX_TABLE_CELLS

_MOST_AXES = 51  # np.einsum has 52, and the cases take one.
_CELLS_AT_ONCE = 1 << 21


def combinations(network: Network, names: Sequence[str]) -> Integers:
    """Every combination of these variables' codes, a row each, the last varying fastest."""
    sizes = [network.variable(name).size for name in names]
    return np.indices(sizes, dtype=np.int32).reshape(len(sizes), math.prod(sizes)).T


class ContextPrior:
    """Inference among a network's static variables. The same question is worked out once."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._answers: dict[tuple[object, ...], Floats] = {}
        self._cells = 0

    def __call__(self, wanted: Sequence[str], known: Mapping[str, Array], count: int) -> Floats:
        """For each of `count` cases, the probability of each of the `combinations` of `wanted`.

        `known` holds codes; negative ones, and all other variables, are summed out. Known values
        that the network holds to be impossible are left out of account.
        """
        if not wanted:
            return np.ones((count, 1))
        linked = _families_that_matter(self._network, wanted, {}, also=known)
        names = [name for name in known if name in linked and name not in wanted]
        codes = np.array([known[name] for name in names], dtype=np.int32).reshape(-1, count).T
        rows, row_of_case = distinct_rows(np.maximum(codes, MISSING))
        question = (tuple(wanted), tuple(names), rows.tobytes())
        answer = self._answers.get(question)
        if answer is None:
            answer = _conditional(self._network, wanted, names, rows)
            if self._cells + answer.size <= _CELLS_AT_ONCE:
                self._answers[question] = answer
                self._cells += answer.size
        return answer[row_of_case]


def _conditional(network: Network, wanted: Sequence[str], names: list[str], rows: Array) -> Floats:
    patterns, pattern_of_row = distinct_rows(rows >= 0)
    joint = np.empty((len(rows), len(combinations(network, wanted))))
    for index, pattern in enumerate(patterns):
        alike = pattern_of_row == index
        evidence = {name: rows[alike, k] for k, name in enumerate(names) if pattern[k]}
        joint[alike] = _eliminate(network, wanted, evidence, int(alike.sum()))
    if (impossible := ~joint.any(axis=1)).any():
        joint[impossible] = _eliminate(network, wanted, {}, 1)
    joint /= joint.sum(axis=1, keepdims=True)
    return joint


def _eliminate(
    network: Network, wanted: Sequence[str], evidence: Mapping[str, Array], count: int
) -> Floats:
    """The joint probability of `wanted` and the evidence, up to a factor for each case."""
    families = _families_that_matter(network, wanted, evidence)
    hidden = sorted({name for members in families.values() for name in members})
    cells = max(math.prod(network.variable(n).size for n in each) for each in families.values())
    if len(hidden) > _MOST_AXES or cells > MAX_TABLE_CELLS:
        raise DbnkitError(
            f"Too much context is unknown to sum it out: {listing(hidden)}. Give some of it."
        )
    axis = {name: k + 1 for k, name in enumerate(hidden)}
    blocks = []
    for cases in np.array_split(np.arange(count), min(count, count * cells // _CELLS_AT_ONCE + 1)):
        block = {name: codes[cases] for name, codes in evidence.items()}
        operands: list[object] = []
        for child, members in families.items():
            operands += [_factor(network, child, members, block), [0, *map(axis.get, members)]]
        operands += [np.ones(len(cases)), [0], [0, *map(axis.get, wanted)]]
        joint = np.einsum(*operands, optimize=("greedy", MAX_TABLE_CELLS))  # type: ignore[call-overload]
        blocks.append(joint.reshape(len(cases), -1))
    return np.concatenate(blocks)


def _families_that_matter(
    network: Network, wanted: Sequence[str], evidence: Collection[str], also: Collection[str] = ()
) -> dict[str, list[str]]:
    """The unknown members of each family that unknown variables link to the wanted ones.

    Only the ancestors of the variables named here count: any other sums to one.
    """
    unknown: dict[str, list[str]] = {}
    waiting = [*wanted, *evidence, *also]
    while waiting:
        if (child := waiting.pop()) not in unknown:
            parents = [node.name for node in network[child].parents]
            unknown[child] = [name for name in (*parents, child) if name not in evidence]
            waiting += parents
    linked, families = set(wanted), dict[str, list[str]]()
    while found := [c for c in unknown if c not in families and linked.intersection(unknown[c])]:
        families |= {child: unknown[child] for child in found}
        linked.update(name for child in found for name in unknown[child])
    return families


def _factor(
    network: Network, child: str, unknown: list[str], evidence: Mapping[str, Array]
) -> Floats:
    """A family's probabilities, with an axis for the cases and one for each unknown member."""
    members = [*(node.name for node in network[child].parents), child]
    known = [name for name in members if name in evidence]
    rows, row_of_case = distinct_rows(
        np.column_stack([evidence[name] for name in known]) if known else np.zeros((1, 0), np.int32)
    )
    grid = combinations(network, unknown)
    columns = {name: np.repeat(rows[:, k], len(grid)) for k, name in enumerate(known)}
    columns |= {name: np.tile(grid[:, k], len(rows)) for k, name in enumerate(unknown)}
    log_probs = network[child].log_prob(columns[child], [columns[name] for name in members[:-1]])
    sizes = [network.variable(name).size for name in unknown]
    return np.exp(log_probs).reshape(len(rows), *sizes)[row_of_case]
