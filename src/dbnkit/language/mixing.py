"""Bayes' rule, word by word, over the values that an unknown context may have."""

import math

import numpy as np

from dbnkit.runtime.arrays import Floats, Integers, Mask
from dbnkit.runtime.kernels import kernel


@kernel
def mix(
    log_probs: Floats, beliefs: Floats, offsets: Integers, carried: Mask, mixed: Floats
) -> None:
    """Fill `mixed` with each step's log probability, given `log_probs[value, step]`.

    `beliefs[sentence]` goes in as the prior and comes out as the posterior. A `carried` sentence
    starts from the posterior of the one before. An impossible word changes no belief.
    """
    # Beliefs are kept as logs: a value that a long group has all but ruled out may come back.
    belief = np.empty(len(log_probs))
    for sentence in range(len(beliefs)):
        if not carried[sentence]:
            for value in range(len(belief)):
                belief[value] = np.log(beliefs[sentence, value])
        for step in range(offsets[sentence], offsets[sentence + 1]):
            best = -math.inf
            for value in range(len(belief)):
                best = max(best, belief[value] + log_probs[value, step])
            mixed[step] = best
            if best > -math.inf:
                total = 0.0
                for value in range(len(belief)):
                    total += math.exp(belief[value] + log_probs[value, step] - best)
                mixed[step] += math.log(total)
                for value in range(len(belief)):
                    belief[value] += log_probs[value, step] - mixed[step]
        for value in range(len(belief)):
            beliefs[sentence, value] = math.exp(belief[value])
