"""The arrays that kernels read and write, and the meaning of their integer codes."""

from typing import NamedTuple

from dbnkit.runtime.arrays import Array, Floats

# Stands for minus infinity where a difference of two would be NaN.
LOWEST = -1.7e308

# How a node combines its arcs. A tape also has runs of nodes with one arc at most, and with none.
SUM, BEST, DRAW, SINGLE, LEAF = range(5)

# A program's operations. Each is a row: one of these, a table, and up to five arguments.
PUSH, OPEN, LINK, SCORE, LOOK_UP, GATHER, COMBINE, MIX = range(8)
OPERATION_WIDTH = 7
# MIX does at once what so many operations after it do, where nothing is asked about components.
MIX_REPLACES = 5
# The arguments of SCORE, LOOK_UP and MIX; the last is for MIX alone.
COLUMN, BASE, DIMENSIONS, FIRST_BLOCK, MIXING = range(2, 7)

# Why the forward kernel returned.
FINISHED, TAPE_FULL, UNEXPANDED = range(3)

# The columns of a tape's `spans` and `runs`.
NODE_START, NODE_STOP, ARC_START, ARC_STOP, MODE, TABLE, STEP, SIDES = range(8)
# The flags in SIDES: which neighbours the arcs have, and whether they end a sequence.
LEFT, RIGHT, CLOSING = 1, 2, 4

# The entries of a tape's `cursor`, and of its `levels`.
FRAME, OPERATION, NODES, ARCS, RUNS, STATE_START, STATE_STOP, KEPT_RUNS = range(8)
SHIFT, FLOOR = range(2)


class Circuit(NamedTuple):
    """A compiled graph with its parameters.

    In context `c`, node `n` has the arcs from `first[entry[n] + c]` up to the next such number.
    An entry of zero means that the arcs are still to be found. A score's entry is its key.
    """

    entry: Array
    final: Floats
    first: Array
    cell: Array
    left: Array
    right: Array
    labels: Array
    weights: Floats
    operations: Array
    phases: Array
    """For each phase: its first operation, the one after its last, and the table it ends in."""
    start: int


class Frames(NamedTuple):
    """A stretch of steps, which starts at step `origin` of its batch."""

    origin: int
    positions: Array
    ends: Array
    contexts: Array
    gaps: bool
    mixes: bool
    values: Array
    """A row of steps for each column of the evidence, with room for a block after the last."""
    gaussians: Array
    """The packed rows. They are of the same precision as the values and as the blocks."""
    points: Array
    """Room for a block of each column."""
    terms: Array
    """Room for a block of each component of a mixture."""
    blocks: Array
    """For each Gaussian: its scores, or those of the mixture that it heads, at the next steps."""
    tags: Array
    """For each block: the node that it belongs to, and its first step."""


class Stretch(NamedTuple):
    """Steps for a full pass. Each has one of the `lines` of log `evidence`."""

    origin: int
    positions: Array
    ends: Array
    lines: Array
    evidence: Floats


class Settings(NamedTuple):
    mode: int
    beam: float
    max_active: int
    scale: float
    closes_each_step: bool
    uses_final: bool
    seed: int
    single: bool = False
    """Whether Gaussians are scored in single precision."""


class Tape(NamedTuple):
    """The nodes and arcs that a forward pass has visited, for the backward pass to retrace.

    An arc adds its `score` to node `out`; `left` and `right` are the nodes that it multiplies.
    Values are logs. Where a node sums, its arcs' scores become their shares of its `total`.
    """

    node: Array
    value: Floats
    total: Floats
    posterior: Floats
    arc: Array
    out: Array
    left: Array
    right: Array
    score: Floats
    runs: Array
    spans: Array
    """Where each table's nodes and arcs are in the present step."""
    slot: Array
    """For each of the graph's nodes, the first arc that leads to it, while they are numbered."""
    spare: Array
    """Three rows for an operation's own use, each as long as the arcs."""
    cursor: Array
    levels: Floats


class Findings(NamedTuple):
    """What passes find out about a batch. An empty array is not asked for."""

    shifts: Floats
    """The best state's log weight at each step, over that of the step before."""
    masses: Floats
    """The log weight of all the states over the best one's, where a step is closed."""
    counts: Floats
    marginals: Floats
    path: Array
    owners: Array
    """The variable of each label, and so of each column of `marginals`."""
