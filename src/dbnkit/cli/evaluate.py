"""The `evaluate` command."""

import dbnkit
from dbnkit.cli.options import (
    Beam,
    Data,
    Model,
    OptionalOutput,
    TableOptions,
    UnseenLabels,
    Workers,
)
from dbnkit.cli.output import Outcome
from dbnkit.runtime.errors import counted, listing


def evaluate(
    model: Model,
    data: Data,
    output: OptionalOutput = None,
    unseen: UnseenLabels = "error",
    beam: Beam = None,
    workers: Workers = None,
    *,
    table: TableOptions,
) -> Outcome:
    """Measure how well a model predicts new data.

    The output has a row for each step, with its log probability given the past.
    """
    from dbnkit.data.write import writable_table, write_table
    from dbnkit.formats.models import load_network

    if output:
        writable_table(output)
    network = load_network(model).with_layout(**table)
    result = dbnkit.evaluate(network, data, unseen=unseen, beam=beam, workers=workers)
    if output:
        write_table(result.steps, output)
    if isinstance(result, dbnkit.Evaluation):
        return _table_outcome(result)
    return _text_outcome(result)


def _table_outcome(result: "dbnkit.Evaluation") -> Outcome:
    steps, total = result.data.step_count, result.log_likelihood
    unit = "row" if result.data.layout.shape == "rows" else "step"
    text = f"Log-likelihood {total:,.4f} over {counted(steps, unit)}: {total / steps:.4f} a {unit}."
    if result.impossible:
        text += f"\nThe model cannot produce {listing(result.impossible)}."
    facts = {"sequences": result.data.sequence_count, "impossible": result.impossible}
    return Outcome({"log_likelihood": total, "steps": steps, **facts}, text)


def _text_outcome(result: "dbnkit.TextEvaluation") -> Outcome:
    keys = ("log_likelihood", "perplexity", "perplexity_known", "tokens", "unknown", "sentences")
    text = (
        f"Perplexity {result.perplexity:,.3f}; "
        f"without unknown words {result.perplexity_known:,.3f}.\n"
        f"{counted(result.tokens, 'token')} in {counted(result.sentences, 'sentence')}, ends "
        f"included; {result.unknown:,} unknown ({result.unknown / result.tokens:.2%}).\n"
        f"Log-likelihood {result.log_likelihood:,.2f}."
    )
    return Outcome({key: getattr(result, key) for key in keys}, text)
