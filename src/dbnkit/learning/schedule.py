"""How long EM runs, from how many starting points, and on which sequences."""

import attrs

from dbnkit.data.dataset import Dataset
from dbnkit.runtime.arrays import Integers
from dbnkit.runtime.errors import DbnkitError


@attrs.frozen
class Schedule:
    iterations: int
    tolerance: float
    restarts: int | None
    viterbi: bool
    beam: float | None
    seed: int

    def __attrs_post_init__(self) -> None:
        for name, count in (("iterations", self.iterations), ("restarts", self.restarts)):
            if count is not None and count < 1:
                raise DbnkitError(f"The number of {name} must be at least 1, not {count}.")
        if not self.tolerance >= 0:
            raise DbnkitError(f"The tolerance must be zero or more, not {self.tolerance}.")


def only(data: Dataset, sequences: Integers) -> Dataset:
    """The data without its impossible sequences, given the possible ones."""
    if not sequences.size:
        raise no_possible_sequence(data)
    return data if len(sequences) == data.sequence_count else data.take(sequences)


def no_possible_sequence(data: Dataset) -> DbnkitError:
    return DbnkitError(
        f"The network cannot produce any sequence of {data.source}. Check its zeros, its "
        "deterministic variables, and that the sequences are long enough to reach a final state."
    )
