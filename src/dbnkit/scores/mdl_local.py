"""Description length with local structure, which the thesis proposes for large vocabularies."""

import math

from dbnkit.counting.columns import Columns
from dbnkit.counting.sharded import family_tally
from dbnkit.distributions.local.growth import Cells, Form, grow
from dbnkit.distributions.tree import Tree
from dbnkit.scores.base import FamilyScore
from dbnkit.structure.candidates import Parents


class MdlLocal(FamilyScore):
    """Minus the length of the parents' names, a tree or default table, its leaves and the data.

    Only the contexts that differ pay for parameters. `form` is "tree", "default-table" or "best".
    """

    names_parents = True

    def __init__(self, columns: Columns, *, form: Form = "best") -> None:
        super().__init__(columns)
        self.form = Tree(form=form).form

    def compute(self, child: int, parents: Parents) -> float:
        cells, sizes = Cells.of(family_tally(self.columns, child, parents)), self.columns.sizes
        grown = grow(cells, [sizes[parent] for parent in parents], sizes[child], self.form)
        return -grown.length - len(parents) * math.log(len(self.candidates.nodes))

    def distribution(self, child: int, parents: Parents) -> Tree:
        return Tree(parents=self.candidates.family(child, parents), form=self.form)
