"""How long EM runs, from how many starting points, and on which sequences."""

import attrs

from dbnkit.data.shards import Data, Kind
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
        for name, value in (("tolerance", self.tolerance), ("seed", self.seed)):
            if not value >= 0:
                raise DbnkitError(f"The {name} must be zero or more, not {value}.")


def without(data: Kind, impossible: Integers) -> Kind:
    """The data without these sequences, if that leaves any."""
    if len(impossible) == data.sequence_count:
        raise no_possible_sequence(data)
    return data.without(impossible) if len(impossible) else data


def no_possible_sequence(data: Data) -> DbnkitError:
    return DbnkitError(
        f"The network cannot produce any sequence of {data.source}. Check its zeros, its "
        "deterministic variables, and that the sequences are long enough to reach a final state."
    )
