"""The commands that use a language model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import dbnkit
from dbnkit.cli.options import Given, Model, Output, Workers, assignments
from dbnkit.cli.output import Outcome

SHOWN_WORDS = 10


def predict(
    model: Model,
    text: Annotated[
        str, Argument(help="A sentence's beginning, after any earlier ones that end in </s>.")
    ] = "",
    given: Given = None,
    top: Annotated[
        int | None,
        Option(min=1, help="How many words.", show_default=f"{SHOWN_WORDS}; with --json, all"),
    ] = None,
) -> Outcome:
    """Give the probability of each word to come next, the likeliest first."""
    from dbnkit.formats.models import load_network

    probabilities = dbnkit.predict(load_network(model), text, assignments(given), top=top)
    shown = list(probabilities.items())[: top or SHOWN_WORDS]
    lines = [f"{probability:.6f}  {word}" for word, probability in shown]
    return Outcome({"probabilities": probabilities}, "\n".join(lines))


def rescore(
    model: Model,
    nbest: Annotated[
        Path,
        Argument(
            help="A row for each hypothesis: id, text, acoustic (a natural log-likelihood), and "
            "optionally reference and context columns."
        ),
    ],
    output: Output,
    development: Annotated[
        Path | None,
        Option(
            "--development", "--dev", help="Lists with references, to tune weight and penalty on."
        ),
    ] = None,
    weight: Annotated[
        float | None, Option(help="The language model's weight.", show_default="tuned, or 10")
    ] = None,
    penalty: Annotated[
        float | None, Option(help="What each word costs.", show_default="tuned, or 0")
    ] = None,
    every: Annotated[
        bool, Option("--all", help="Write every hypothesis with its rank, not only the best.")
    ] = False,
    workers: Workers = None,
) -> Outcome:
    """Re-rank a recogniser's hypotheses, and write each utterance's best."""
    from dbnkit.data.write import writable_table, write_table
    from dbnkit.formats.models import load_network

    writable_table(output)
    result = dbnkit.rescore(
        load_network(model),
        nbest,
        development=development,
        weight=weight,
        penalty=penalty,
        workers=workers,
    )
    write_table(result.ranked if every else result.best, output)

    facts: dict[str, Any] = {"weight": result.weight, "penalty": result.penalty}
    lines = [f"Weight {result.weight:.4g}, penalty {result.penalty:.4g} a word."]
    for key, title, error in (
        ("development_error", "Word error on the development lists", result.development_error),
        ("first_pass_error", "Word error as first listed", result.first_pass_error),
        ("word_error", "Word error after rescoring", result.word_error),
        ("oracle_error", "Least word error that the lists allow", result.oracle_error),
    ):
        if error is not None:
            facts[key] = error.rate
            lines.append(f"{title}: {error}")
    if (error := result.word_error) is not None:
        facts |= {
            n: getattr(error, n) for n in ("substitutions", "deletions", "insertions", "words")
        }
    return Outcome(facts, "\n".join([*lines, f"Wrote {output}."]))
