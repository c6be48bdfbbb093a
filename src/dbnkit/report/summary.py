"""Datasets and networks in words."""

from collections.abc import Iterable, Mapping, Sequence

from dbnkit.data.layout import Layout
from dbnkit.data.shards import Data
from dbnkit.data.variable import WORD, Variable
from dbnkit.network.network import Network
from dbnkit.runtime.errors import counted, listing
from dbnkit.structure.history import FitRecord, HeldOutRecord, SearchRecord


def columns_text(rows: Iterable[Sequence[object]], indent: str = "  ") -> str:
    """Rows of cells, lined up."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join((indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells)


def data_summary(data: Data) -> str:
    """How much was read, and what each column was taken to be."""
    sequences, steps = data.sequence_count, data.step_count
    size = {
        "rows": counted(steps, "independent row"),
        "steps": f"{counted(steps, 'step')} in {counted(sequences, 'sequence')}",
        "sentences": f"{counted(steps - sequences, 'word')} in {counted(sequences, 'sentence')}",
    }[data.layout.shape]
    if data.group_count:
        size += f", in {counted(data.group_count, 'group')}"
    return f"Read {size}:\n{columns_text(column_roles(data.variables, data.layout))}"


def column_roles(variables: Mapping[str, Variable], layout: Layout | None) -> list[tuple[str, str]]:
    """Each column or variable, and what it is."""
    layout = layout or Layout()
    keys = [
        (layout.text, f"the sentences, whose words are the variable '{WORD}'"),
        (layout.sequence, "names the sequence"),
        (layout.time, "orders the steps"),
        (layout.group, "names the group"),
    ]
    return [
        *((column, role) for column, role in keys if column is not None),
        *((name, describe_variable(variable)) for name, variable in variables.items()),
        *((column, "ignored") for column in layout.ignore),
    ]


def describe_variable(variable: Variable) -> str:
    if not variable.discrete:
        kind = "continuous"
        if variable.dimensions > 1:
            kind += f", {variable.dimensions} dimensions"
    elif variable.size:
        kind = f"{counted(variable.size, 'state')} ({listing(variable.labels, most=4)})"
    else:
        kind = "discrete"
    return f"static, {kind}" if variable.static else kind


def summary(network: Network) -> str:
    """A network's variables and arcs, and how it was learned."""
    parameters = sum(
        stage.distribution.parameter_count
        for distribution in network.distributions.values()
        for stage in distribution.stages()
    )
    variables = [
        (name, type(network[name]).__name__.lower(), describe_variable(variable))
        for name, variable in network.variables.items()
    ]
    heading = f"{counted(len(variables), 'variable')}, {counted(parameters, 'parameter')}:"
    return f"{heading}\n{columns_text(variables)}\n\n{findings(network)}"


def findings(network: Network) -> str:
    """The arcs, and what learning recorded about them."""
    history = network.history
    parts = [_arcs_text(network)]
    if history.search:
        parts.append(search_text(history.search))
    if history.held_out:
        parts.append(_held_out_text(history.held_out))
    if history.fit and len(history.fit.log_likelihood) > 1:
        parts.append(fit_text(history.fit))
    return "\n\n".join([*parts, *history.notes])


def search_text(search: SearchRecord) -> str:
    stopped = "" if search.finished else ", stopped early"
    return f"Score {search.score:,.2f} ({search.score_name}; search {search.search_name}{stopped})."


def fit_text(fit: FitRecord) -> str:
    text = f"Log-likelihood {fit.log_likelihood[-1]:,.4f}" if fit.log_likelihood else "Fitted"
    if len(fit.log_likelihood) > 1:
        text += f" after {len(fit.log_likelihood)} iterations"
    text += "; converged." if fit.converged else "; not converged: more iterations may improve it."
    if fit.skipped:
        text += f" Skipped as impossible: {listing(fit.skipped)}."
    return text


def _arcs_text(network: Network) -> str:
    if not network.arcs:
        text = "No arcs."
    else:
        search = network.history.search
        rows = [(f"{a} -> {b}", _arc_remarks((a, b), search)) for a, b in network.arcs]
        text = f"{counted(len(rows), 'arc')}:\n{columns_text(rows)}"
    usual = set(network.arcs)
    if first_only := [arc for arc in network.structure.initial_arcs if arc not in usual]:
        text += f"\nAt the first step only:\n{columns_text([f'{a} -> {b}'] for a, b in first_only)}"
    return text


def _arc_remarks(arc: tuple[str, str], search: SearchRecord | None) -> str:
    remarks = []
    if search and arc in search.confidence:
        remarks.append(f"confidence {search.confidence[arc]:.0%}")
    if search and arc in search.undecided:
        remarks.append("the data cannot decide its direction")
    return "; ".join(remarks)


def _held_out_text(record: HeldOutRecord) -> str:
    rows = [
        (parent, f"{without:,.2f} without it", f"worth {1 - record.perplexity / without:z.1%}")
        for parent, without in record.without.items()
    ]
    return (
        f"Held-out perplexity {record.perplexity:,.2f}; the plain {record.plain_order}-gram's is "
        f"{record.plain_perplexity:,.2f}.\n{columns_text(rows)}"
    ).rstrip()
