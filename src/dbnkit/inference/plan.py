"""How one step of a sequence is computed: which tables, over which variables, in which order.

The variables that later steps need are drawn one at a time, in a chain of *layers* from one step's
state to the next. All the others are summed out in trees of *sums* that hang from the layers, as in
a junction tree. The leaves of those trees are *scores*: Gaussians and soft evidence.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from graphlib import TopologicalSorter
from typing import NamedTuple

import attrs

from dbnkit.data.variable import Variable
from dbnkit.inference.elimination import elimination_order
from dbnkit.inference.factors import Factor
from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.structure.node import Node

FEW_BRANCHES = 4


class Move(NamedTuple):
    """Give `variable` each of its values, and weigh the result by `factor`. Either may be None.

    `context` is what the move reads from the data.
    """

    variable: Node | None = None
    factor: Factor | None = None
    context: tuple[Node, ...] = ()


@attrs.define(eq=False)
class Stop:
    """A table with a node for each assignment of `scope`, and how arcs leave those nodes.

    An arc makes the `moves`, and is multiplied by a node of each of `links`. A layer's arcs end
    in `target`, at the assignment of `carried`; a sum's arcs add up to their own node. A table of
    `scores` has a node for each of that factor's Gaussians or states, and no arcs.
    """

    scope: tuple[Node, ...]
    moves: list[Move] = attrs.field(factory=list)
    links: list["Stop"] = attrs.field(factory=list)
    target: "Stop | None" = None
    carried: tuple[Node, ...] = ()
    scores: Factor | None = None
    labels: list[Node] = attrs.field(factory=list)
    """The variables whose values the arcs report."""
    summed: bool = False
    """Whether it adds up its arcs even where the best path is sought."""


class Phase(NamedTuple):
    """The layers for one position of a sequence; the last phase serves all later ones too."""

    layers: list[Stop]
    exit: Stop


@attrs.frozen(kw_only=True)
class Request:
    """What the plan must allow for."""

    variables: Mapping[str, Variable]
    partial: Set[str]
    """The unknown variables that the data has at some steps."""
    final: Set[str]
    wanted: Sequence[str]
    summed: Set[str]
    filtering: bool
    longest: float


def plan(factors: list[Factor], request: Request) -> list[Phase]:
    """The phases that sum the factors over their unknown variables."""
    names = list(dict.fromkeys(node.name for factor in factors for node in factor.unknown))
    statics = [name for name in names if request.variables[name].static]
    ending = [name for name in names if name in request.final]
    depth = dict.fromkeys(ending, 1)
    for factor in factors:
        for name, lag in factor.unknown:
            if lag or (name in statics and not request.variables[factor.name].static):
                depth[name] = max(depth.get(name, 1), lag)
    if request.filtering:
        depth |= {name: 1 for name in statics if name in request.wanted}

    def state(depths: Mapping[str, int], position: int) -> Stop:
        lags = ((name, lag) for name, most in depths.items() for lag in range(min(most, position)))
        return Stop(tuple(Node(name, 0 if name in statics else lag + 1) for name, lag in lags))

    steady = max([*depth.values(), *(max(each.first, each.stop or 0) for each in factors)])
    last = int(min(steady, request.longest - 1))
    entries = [state(depth, position) for position in range(last + 1)]
    exits = [*entries[1:], entries[-1] if last == steady else state(dict.fromkeys(ending, 1), 1)]
    shared: dict[object, Stop] = {}
    return [
        _Slice([each for each in factors if each.applies(position)], request, shared).phase(
            entry, exit
        )
        for position, (entry, exit) in enumerate(zip(entries, exits, strict=True))
    ]


def stops(phases: Iterable[Phase]) -> list[Stop]:
    """Every table once, each before those that it links to."""
    found = [
        stop
        for phase in phases
        for stop in (*(each for layer in phase.layers for each in tree(layer)), phase.exit)
    ]
    return list(dict.fromkeys(reversed(found)))[::-1]


def tree(root: Stop) -> Iterator[Stop]:
    waiting = [root]
    while waiting:
        yield (stop := waiting.pop())
        waiting += stop.links


@attrs.define
class _Slice:
    """Plans one phase."""

    factors: list[Factor]
    request: Request
    shared: dict[object, Stop]
    """The sums and scores of all phases, by what they compute."""
    families: dict[Node, Factor] = attrs.field(init=False)
    """The unknown variables that take their values in this phase."""
    _present: set[Node] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        modelled = (each for each in self.factors if each.distribution is not None)
        self.families = {each.child: each for each in modelled if each.child in each.unknown}

    def phase(self, entry: Stop, exit: Stop) -> Phase:
        carried = tuple(Node(name, max(lag - 1, 0)) for name, lag in exit.scope)
        self._present = {*entry.scope, *self.families}
        chained = self._chained(carried, entry)
        drawn = {self.families[node] for node in chained}
        weighing = [each for each in self.factors if each not in drawn]
        sums = self._sum_out(weighing, self.families.keys() - chained)
        layers = self._layers(self._ordered(chained, sums, entry, carried), entry)
        if self.request.filtering:
            layers[0].labels += self._wanted(node for node in entry.scope if not node.lag)
        _connect(layers, carried, exit)
        return Phase(layers, exit)

    def _scope(self, item: Factor | Stop) -> tuple[Node, ...]:
        """The unknown members, without those from before the sequence began."""
        if isinstance(item, Stop):
            return item.scope
        return tuple(node for node in item.unknown if node in self._present)

    def _parents(self, node: Node) -> list[Node]:
        return [each for each in self._scope(self.families[node]) if each != node]

    def _wanted(self, nodes: Iterable[Node]) -> list[Node]:
        return [node for node in nodes if node.name in self.request.wanted]

    def _chained(self, carried: Sequence[Node], entry: Stop) -> list[Node]:
        """The carried variables and their ancestors, and whatever those determine."""
        parents = {node: self._parents(node) for node in self.families}
        order = [node for node in TopologicalSorter(parents).static_order() if node in parents]
        chosen = {*carried, *entry.scope}
        for node in reversed(order):
            if node in chosen:
                chosen.update(parents[node])
        for node in order:
            if self.families[node].deterministic and chosen.issuperset(parents[node]):
                chosen.add(node)
        chained = [node for node in order if node in chosen]
        random = {node.name for node in chained if not self.families[node].deterministic}
        if stuck := sorted(random & self.request.summed):
            raise DbnkitError(
                f"Later steps depend on {listing(stuck)}, so the best path cannot sum it out. "
                "Leave it out of `summed`."
            )
        return chained

    def _move(self, variable: Node | None, factor: Factor | None) -> Move:
        context = () if factor is None else factor.given
        if variable is not None and variable.name in self.request.partial:
            context = (*context, variable)
        return Move(variable, factor, context)

    def _sum_out(self, factors: list[Factor], local: Set[Node]) -> list[Stop]:
        """The tables that are left of the factors, once the local variables are eliminated."""
        sizes = {name: self.request.variables[name].size for name, _ in self._present}
        scopes = [self._scope(each) for each in factors]
        order = elimination_order(scopes, local, self.request.summed, sizes)
        rank = {node: index for index, node in enumerate(order)}
        buckets: list[list[Factor | Stop]] = [[] for _ in range(len(order) + 1)]

        def place(item: Factor | Stop) -> None:
            ranks = (rank[node] for node in self._scope(item) if node in rank)
            buckets[min(ranks, default=len(order))].append(item)

        for factor in factors:
            place(factor)
        for node, bucket in zip(order, buckets, strict=False):
            place(self._sum(node, bucket))
        return [self._table(item) for item in buckets[-1]]

    def _sum(self, node: Node, bucket: list[Factor | Stop]) -> Stop:
        tabular = [each for each in bucket if isinstance(each, Factor) and not each.scored]
        own = (each for each in tabular if each is self.families[node])
        weight = next(own, next((each for each in tabular if not each.given), None))
        scope = dict.fromkeys(other for item in bucket for other in self._scope(item))
        table = Stop(
            tuple(other for other in scope if other != node),
            [self._move(node, weight)],
            self._at_most(2, [self._table(item) for item in bucket if item is not weight]),
            labels=self._wanted([node]),
            summed=node.name in self.request.summed,
        )
        return self._once(table)

    def _table(self, item: Factor | Stop) -> Stop:
        if isinstance(item, Stop):
            return item
        if not item.scored:
            return self._once(Stop(self._scope(item), [self._move(None, item)]))
        scores = self._once(Stop(self._scope(item), scores=item))
        if not item.given:
            return scores
        return self._once(Stop(scores.scope, [Move(context=item.given)], [scores]))

    def _ordered(
        self, chained: list[Node], sums: list[Stop], entry: Stop, carried: Sequence[Node]
    ) -> Iterator[Node | Stop]:
        """The variables, each chosen to keep the state small, and each sum as soon as it can be."""
        waiting, drawn = {node: self._parents(node) for node in chained}, set(entry.scope)

        def growth(node: Node) -> tuple[bool, float]:
            needed = set(carried).union(
                *(parents for other, parents in waiting.items() if other != node),
                *(each.scope for each in sums if not drawn.issuperset(set(each.scope) - {node})),
            )
            freed = math.prod(self._size(each) for each in waiting[node] if each not in needed)
            return not self.families[node].deterministic, self._size(node) / freed

        while waiting or sums:
            if ready := [each for each in sums if drawn.issuperset(each.scope)]:
                sums = [each for each in sums if each not in ready]
                yield from self._at_most(1, ready)
                continue
            node = min((each for each in waiting if drawn.issuperset(waiting[each])), key=growth)
            del waiting[node]
            drawn.add(node)
            yield node

    def _size(self, node: Node) -> int:
        return self.request.variables[node.name].size

    def _layers(self, items: Iterable[Node | Stop], entry: Stop) -> list[Stop]:
        layers: list[Stop] = []
        for item in items:
            move = self._move(item, self.families[item]) if isinstance(item, Node) else Move()
            if not (layers and _can_join(layers[-1], move)):
                layers.append(Stop(()) if layers else entry)
            layers[-1].moves.append(move)
            if isinstance(item, Node):
                layers[-1].labels += self._wanted([item])
            else:
                layers[-1].links.append(item)
        if not layers:
            entry.moves.append(Move())
        return layers or [entry]

    def _at_most(self, count: int, tables: list[Stop]) -> list[Stop]:
        """The tables, with the smallest multiplied in pairs until only `count` are left."""
        while len(tables) > count:
            first, second, *rest = sorted(tables, key=lambda each: len(each.scope))
            scope = tuple(dict.fromkeys((*first.scope, *second.scope)))
            tables = [*rest, self._once(Stop(scope, [Move()], [first, second]))]
        return tables

    def _once(self, stop: Stop) -> Stop:
        """The table, or an earlier phase's that is just like it."""
        return self.shared.setdefault((stop.scope, stop.scores, *stop.moves, *stop.links), stop)


def _can_join(layer: Stop, move: Move) -> bool:
    """Whether the move can be part of a layer's arcs, which have one weight and few branches."""
    weighted = [
        each.factor for each in layer.moves if each.factor and not each.factor.deterministic
    ]
    if move.factor is None:
        # Few arcs of a sparse table within the step meet, so each may as well fetch the evidence.
        return not layer.links and any(each.sparse_within_step for each in weighted)
    if move.context:
        return False
    return move.factor.deterministic or (
        not weighted and not layer.links and move.factor.fan_out <= FEW_BRANCHES
    )


def _connect(layers: list[Stop], carried: tuple[Node, ...], exit: Stop) -> None:
    """Point each layer at the next, which keeps only the variables that are still needed."""
    known = set(layers[0].scope).union(
        move.variable for layer in layers for move in layer.moves if move.variable
    )
    target = exit
    for layer in reversed(layers):
        layer.target, layer.carried = target, carried
        weighed = (node for move in layer.moves if move.factor for node in move.factor.unknown)
        linked = (node for link in layer.links for node in link.scope)
        drawn = {move.variable for move in layer.moves}
        needed = dict.fromkeys((*carried, *weighed, *linked))
        target, carried = layer, tuple(node for node in needed if node in known - drawn)
        if layer is not layers[0]:
            layer.scope = carried
