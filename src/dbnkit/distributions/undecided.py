"""A family whose kind of distribution is left to the data."""

import attrs

from dbnkit.distributions.table import Table


@attrs.frozen(eq=False)
class Undecided(Table):
    """A blank table that fitting replaces: with a Gaussian if the variable's column is continuous,
    and with a back-off distribution for the word of a text.
    """
