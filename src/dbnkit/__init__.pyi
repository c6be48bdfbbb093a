from .data.dataset import Dataset as Dataset
from .data.layout import Layout as Layout
from .data.variable import Variable as Variable
from .distributions.table import Table as Table
from .network.network import Network as Network
from .runtime.errors import DbnkitError as DbnkitError
from .runtime.errors import DbnkitWarning as DbnkitWarning
from .structure.structure import Structure as Structure

__version__: str
from .data.read import read as read
from .data.write import to_frame as to_frame
from .distributions.backoff import Backoff as Backoff
from .distributions.gaussian import Gaussian as Gaussian
from .distributions.input import Input as Input
from .distributions.sparse import Deterministic as Deterministic
from .distributions.sparse import SparseTable as SparseTable
from .distributions.switching import Switching as Switching
from .formats.models import load as load
from .formats.models import save as save
from .report.picture import draw as draw
from .report.picture import picture as picture
from .structure.equivalence import compare as compare
