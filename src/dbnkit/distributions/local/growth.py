"""The decision tree or default table that describes a family's cases most briefly.

The method is Friedman and Goldszmidt's (1996). A variable of many states also gets sparse leaves:
a leaf lists the values that depart from the variable's overall distribution, and scales the rest.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from dbnkit.counting.counts import joint_keys
from dbnkit.counting.tally import Tally
from dbnkit.distributions.local.kernels import (
    Code,
    best_prefix,
    branch_lengths,
    code_leaf,
    merge_cells,
)
from dbnkit.runtime.arrays import Floats, Integers

Form = Literal["best", "tree", "default-table"]

MOST_DENSE_STATES = 32
BIT = math.log(2)


class Cells(NamedTuple):
    """Counts of a family's configurations. `contexts` has a row of codes for each parent."""

    contexts: Integers
    values: Integers
    counts: Floats

    @classmethod
    def of(cls, family: Tally) -> "Cells":
        """The child's column is the last."""
        codes = np.array(family.columns, dtype=np.int32)
        return cls(codes[:-1], codes[-1], family.counts.astype(np.float64))

    def take(self, cells: Integers) -> "Cells":
        return Cells(self.contexts[:, cells], self.values[cells], self.counts[cells])


class Split(NamedTuple):
    """A test of one parent. States without a branch go `otherwise`. None is a leaf."""

    parent: int
    branches: dict[int, "Split | None"]
    otherwise: "Split | None"


class Grown(NamedTuple):
    """A local structure, and the length in nats of it, its parameters and the cases."""

    length: float
    root: Split | None
    one_default: bool = False
    """Whether every `otherwise` leads to the same leaf, as in a default table."""


class Division(NamedTuple):
    """Cells in branches, of which the `kept` ones have leaves of their own."""

    length: float
    order: Integers
    starts: Integers
    kept: Integers

    def branch(self, index: int) -> Integers:
        return self.order[self.starts[index] : self.starts[index + 1]]

    def remainder(self) -> Integers:
        shared = np.ones(len(self.starts) - 1, dtype=bool)
        shared[self.kept] = False
        return np.asarray(self.order[np.repeat(shared, np.diff(self.starts))])


def leaf_code(cells: Cells, states: int) -> Code:
    totals = np.bincount(cells.values, cells.counts, minlength=states)
    cases = max(totals.sum(), 1.0)
    slots = np.full(states, -1, dtype=np.int32)
    return Code(totals / cases, math.log(cases) / 2, states > MOST_DENSE_STATES, slots)


def grow(cells: Cells, sizes: Sequence[int], states: int, form: Form) -> Grown:
    """The briefest structure found for a child of `states` states and parents of these `sizes`."""
    code = leaf_code(cells, states)
    as_tree = form != "default-table"
    found = [_grow_tree(cells, dict(enumerate(sizes)) if as_tree else {}, code)]
    # Over one parent the two forms are the same.
    if form != "tree" and len(sizes) > as_tree and len(cells.values):
        found.append(_grow_default_table(cells, sizes, code))
    best = min(found, key=lambda grown: grown.length)
    return best._replace(length=best.length + code.sparse * code.price * (states - 1))


def _grow_tree(cells: Cells, untested: dict[int, int], code: Code) -> Grown:
    """Split greedily, then keep a split only if its whole subtree pays."""
    # Only a node that could test a parent has to say whether it does.
    flag, flag_below = BIT * bool(untested), BIT * (len(untested) > 1)
    leaf = Grown(flag + code_leaf(*merge_cells(*cells[1:], code.slots), code)[0], None)
    if not untested or leaf.length < 2 * code.price or len(cells.values) < 2:
        return leaf
    divisions = {
        parent: _divide(
            cells, _narrow(cells.contexts[parent], size), flag_below + math.log(size), code
        )
        for parent, size in untested.items()
    }
    parent = min(divisions, key=lambda parent: divisions[parent].length)
    division = divisions[parent]
    naming = math.log(untested[parent])
    length = flag + math.log(len(untested)) + naming
    # Looking past a split that does not pay finds parents that matter only jointly.
    if code.sparse and length + division.length >= leaf.length:
        return leaf
    below = {other: size for other, size in untested.items() if other != parent}
    otherwise = _grow_tree(cells.take(division.remainder()), below, code)
    branches = {}
    for index in division.kept.tolist():
        branch = cells.take(division.branch(index))
        subtree = _grow_tree(branch, below, code)
        branches[int(branch.contexts[parent, 0])] = subtree.root
        length += naming + subtree.length
    tree = Grown(length + otherwise.length, Split(parent, branches, otherwise.root))
    return tree if tree.length < leaf.length else leaf


def _grow_default_table(cells: Cells, sizes: Sequence[int], code: Code) -> Grown:
    naming = math.log(math.prod(sizes))
    division = _divide(cells, joint_keys(list(cells.contexts), sizes), naming, code)
    root = Split(0, {}, None)
    for context in cells.contexts[:, division.order[division.starts[division.kept]]].T.tolist():
        node = root
        for parent, state in enumerate(context[:-1]):
            below = node.branches.get(state) or Split(parent + 1, {}, None)
            node.branches[state] = below
            node = below
        node.branches[context[-1]] = None
    return Grown(BIT + naming + division.length, root, one_default=True)


def _divide(cells: Cells, keys: Integers, naming: float, code: Code) -> Division:
    """Set apart those of the branches, one for each key, that pay for a leaf and for `naming`."""
    order = np.argsort(keys, kind="stable")
    keys, values, counts = keys[order], cells.values[order], cells.counts[order]
    starts = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]])
    apart, together = branch_lengths(starts, values, counts, code)
    apart += naming
    losses = apart - together
    ranked = np.argsort(losses, kind="stable")[: max(1, np.count_nonzero(losses < 0))]
    taken, length = best_prefix(ranked, apart, starts, values, counts, code)
    return Division(length, order, starts, ranked[:taken])


def _narrow(codes: Integers, size: int) -> Integers:
    """NumPy sorts 16-bit numbers by radix, several times faster."""
    return codes.astype(np.int16) if size <= np.iinfo(np.int16).max else codes
