"""Users' files to examples: `read` gives `Rows`, and `make_splits` divides and encodes them."""

from qgt.workbench.reading.arrays import from_torch
from qgt.workbench.reading.encoding import encode, fitting_context, make_examples
from qgt.workbench.reading.images import read_cifar, read_images
from qgt.workbench.reading.rows import Rows, read_text
from qgt.workbench.reading.sources import read, read_parts, split_files
from qgt.workbench.reading.splitting import make_splits, settled, stratified

__all__ = [
    "Rows",
    "encode",
    "fitting_context",
    "from_torch",
    "make_examples",
    "make_splits",
    "read",
    "read_cifar",
    "read_images",
    "read_parts",
    "read_text",
    "settled",
    "split_files",
    "stratified",
]
