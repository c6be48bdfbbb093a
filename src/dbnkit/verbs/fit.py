"""Fitting a network's parameters, so that the work survives an interruption."""

from typing import Any

import attrs

from dbnkit.data.read import DataSource
from dbnkit.formats.dbn import model_digest, read_dbn, write_dbn
from dbnkit.formats.models import as_network
from dbnkit.learning import fit as fitting
from dbnkit.learning.blanks import blank_network, settle, with_states
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.files import PathLike, writable_file
from dbnkit.runtime.progress import tell
from dbnkit.structure.structure import Structure

# A resumed job may differ in these, and still be the same job.
_INCIDENTAL = ("iterations", "tolerance", "workers", "on_iteration")


def fit(
    model: Network | Structure | PathLike,
    data: DataSource,
    *,
    snapshot: PathLike | None = None,
    **options: Any,
) -> Network:
    """A new network with parameters fitted to the data. Its `history.fit` says how that went.

    Parameters that the model has are the starting point; blank ones are made from the data.
    `states` gives the states of hidden variables that have none, and `freeze` names variables to
    leave alone. `ess` imaginary cases turn maximum likelihood into a MAP estimate; a variance is
    at least `variance_floor` times the data's own.

    With hidden or missing values, EM runs until an iteration gains less than `tolerance` nats a
    step, or for `iterations`. `restarts` starting points, drawn by `seed`, compete. `viterbi`
    trains on the best path alone, and `beam` prunes, in nats. A sequence that the network cannot
    produce is skipped, with a warning. Each iteration is kept in the `snapshot` file, from which
    the same call resumes.
    """
    if not isinstance(model, Structure):
        model = as_network(model)
    if isinstance(model, Network) and model.models_text:
        from dbnkit.language.corpus import constant_in_groups, training_text

        data = training_text(model, data, options.get("workers"))
        model = attrs.evolve(model, per_group=constant_in_groups(data))
    if snapshot is None:
        return fitting.fit(model, data, **options)
    return _fit_resumably(model, data, snapshot, options)


def _fit_resumably(
    model: Network | Structure, data: DataSource, snapshot: PathLike, options: dict[str, Any]
) -> Network:
    path = writable_file(snapshot)
    start = blank_network(model) if isinstance(model, Structure) else model
    start = with_states(start, options.pop("states", None) or {})
    layout = options.pop("layout", None) or start.layout
    start, dataset = settle(start, data, layout, options.get("workers"))
    settings = sorted((k, repr(v)) for k, v in options.items() if k not in _INCIDENTAL)
    job = f"A snapshot of the fit {model_digest((start, dataset.digest(), settings))}."
    notes, watcher = start.history.notes, options.pop("on_iteration", None)

    def keep(network: Network) -> None:
        write_dbn(_with_notes(network, (job,)), path)
        if watcher:
            watcher(network)

    if path.exists():
        saved = read_dbn(path)
        if not isinstance(saved, Network) or saved.history.notes != (job,):
            raise DbnkitError(
                f"{path} is not a snapshot of this model, data and options. Name another file."
            )
        tell(f"Resuming from {path}.")
        start, options["resume"] = _with_notes(saved, notes), True
    return fitting.fit(start, dataset, on_iteration=keep, **options)


def _with_notes(network: Network, notes: tuple[str, ...]) -> Network:
    return attrs.evolve(network, history=attrs.evolve(network.history, notes=notes))
