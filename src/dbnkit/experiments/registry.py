"""The experiments, by name."""

EXPERIMENTS = {
    "metrics": "dbnkit.experiments.metrics:run",
    "searches": "dbnkit.experiments.searches:run",
    "constraints": "dbnkit.experiments.constraints:run",
    "corpus": "dbnkit.experiments.corpus:run",
    "factored": "dbnkit.experiments.factored:run",
    "digits": "dbnkit.experiments.digits:run",
}
ON_REAL_DATA = ("corpus", "digits")
