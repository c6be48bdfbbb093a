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
from .formats.models import load as load
from .formats.models import save as save
