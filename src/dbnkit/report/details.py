"""What the report says of a variable or an arc that is clicked."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice, product

import numpy as np

from dbnkit.data.variable import UNSEEN, WORD, Variable
from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.base import Distribution
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.input import Input
from dbnkit.network.network import Network
from dbnkit.report.markup import Markup, bar, element, grid, joined
from dbnkit.report.summary import describe_variable
from dbnkit.runtime.arrays import Floats
from dbnkit.runtime.errors import counted
from dbnkit.structure.node import Arc

MOST_ROWS = 200
MOST_COLUMNS = 12
MOST_CELLS = 1_000_000


def variable_details(network: Network, name: str) -> Markup:
    variable = network.variables[name]
    parts = [element("h3", name), element("p", describe_variable(variable))]
    for distribution, first, stop in network[name].stages():
        if stop is not None:
            steps = f"step {stop}" if stop == first + 1 else f"steps {first + 1} to {stop}"
            parts.append(element("h4", f"At {steps}"))
        parts.extend(_distribution_details(network, variable, distribution))
    return joined(parts)


def arc_details(network: Network, arc: Arc, influence: float | None) -> Markup:
    search, held_out = network.history.search, network.history.held_out
    facts = []
    if held_out and arc[1] == WORD and arc[0] in held_out.without:
        without = held_out.without[arc[0]]
        facts.append(
            f"Held-out perplexity is {held_out.perplexity:,.2f} with it and {without:,.2f} "
            f"without: it is worth {1 - held_out.perplexity / without:z.1%}."
        )
    if search and arc in search.gain:
        facts.append(f"It adds {search.gain[arc]:,.1f} nats to the {search.score_name} score.")
    if search and arc in search.confidence:
        facts.append(f"Confidence in it is {search.confidence[arc]:.0%}.")
    if search and arc in search.undecided:
        facts.append("The data cannot decide its direction.")
    if influence is not None:
        facts.append(f"It moves the table by {influence:.0%} of the most that a parent can.")
    paragraphs = (element("p", fact) for fact in facts or ["Its worth has not been measured."])
    return joined([element("h3", " → ".join(arc)), *paragraphs])


def _distribution_details(
    network: Network, variable: Variable, distribution: Distribution
) -> Iterator[Markup]:
    if isinstance(distribution, Input):
        yield element("p", "An input: it is conditioned on, not modelled.")
    elif distribution.blank:
        yield element("p", "It has no parameters yet.")
    elif isinstance(distribution, Backoff):
        smoothing = distribution.smoothing
        method = "tuned Kneser-Ney" if smoothing == "tuned" else smoothing.title()
        yield element("p", f"Smoothed by {method} back-off along:")
        yield element("ul", *(element("li", path) for path in distribution.paths))
        overall = distribution.distribution([UNSEEN] * len(distribution.parents))
        yield element("p", "With no parent known: ", _likeliest(variable, overall))
    elif variable.discrete:
        yield from _probabilities(network, variable, distribution)
    else:
        for leaf in distribution.leaves():
            if isinstance(leaf, Gaussian):
                yield from _moments(network, leaf)


def _probabilities(
    network: Network, variable: Variable, distribution: Distribution
) -> Iterator[Markup]:
    parents, size = network.parent_variables(distribution), variable.size
    rows = _first_rows(parents, max(1, min(MOST_ROWS, MOST_CELLS // size)))
    columns = [np.repeat(codes, size) for codes in zip(*rows, strict=True)]
    chances = np.exp(distribution.log_prob(np.tile(np.arange(size), len(rows)), columns))
    wide = size > MOST_COLUMNS
    cells = (
        [_likeliest(variable, row)] if wide else [bar(p, f"{p:.3g}") for p in row]
        for row in chances.reshape(len(rows), size)
    )
    yield grid(
        [*distribution.parents, *(["likeliest"] if wide else variable.labels)],
        ([*_labels(parents, row), *rest] for row, rest in zip(rows, cells, strict=True)),
    )
    yield from _omission(parents, len(rows))


def _moments(network: Network, gaussian: Gaussian) -> Iterator[Markup]:
    nodes = [node for node in gaussian.parents if network.variables[node.name].discrete]
    parents = [network.variables[node.name] for node in nodes]
    rows = _first_rows(parents, MOST_ROWS)
    variances = gaussian.row_variances
    spreads = np.sqrt(np.diagonal(variances, axis1=1, axis2=2) if gaussian.full else variances)
    figures = {"mean": gaussian.row_means, "standard deviation": spreads}
    if gaussian.weights is not None:
        inputs = ", ".join(str(node) for node in gaussian.parents if node not in nodes)
        figures[f"weights of {inputs}"] = gaussian.weights.reshape(len(spreads), -1)
    yield grid(
        [*nodes, *figures],
        (
            [*_labels(parents, row), *(_numbers(values[index]) for values in figures.values())]
            for index, row in enumerate(rows)
        ),
    )
    yield from _omission(parents, len(rows))


def _first_rows(parents: Sequence[Variable], most: int) -> list[tuple[int, ...]]:
    return list(islice(product(*(range(parent.size) for parent in parents)), most))


def _labels(parents: Sequence[Variable], row: tuple[int, ...]) -> list[object]:
    return [parent.labels[code] for parent, code in zip(parents, row, strict=True)]


def _omission(parents: Sequence[Variable], shown: int) -> Iterator[Markup]:
    if rest := math.prod(parent.size for parent in parents) - shown:
        yield element("p", f"And {counted(rest, 'more row')}.")


def _likeliest(variable: Variable, chances: Floats) -> str:
    best = np.argsort(-chances, kind="stable")[:MOST_COLUMNS]
    return ", ".join(f"{variable.labels[c]} {chances[c]:.3g}" for c in best if chances[c] > 0)


def _numbers(values: Floats) -> str:
    shown = ", ".join(f"{value:.4g}" for value in values[:MOST_COLUMNS])
    return shown + (", …" if len(values) > MOST_COLUMNS else "")
