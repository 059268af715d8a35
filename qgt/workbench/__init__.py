"""Training, evaluating and reading data from Python, and what measures and data sets build on.

Names are imported on first use, so that the command line starts quickly. The modules below this
package are internal, and the core never imports them.
"""

from typing import TYPE_CHECKING

from qgt.lazy import lazy_names

if TYPE_CHECKING:
    from qgt.reader import Rows
    from qgt.workbench.building import build_model
    from qgt.workbench.data import load_splits, make_splits, make_task
    from qgt.workbench.evaluation.metrics import bigram, bigram_model, confusion, macro_f1
    from qgt.workbench.evaluation.scoring import score
    from qgt.workbench.experiment import evaluate, train
    from qgt.workbench.monitor import Monitor
    from qgt.workbench.reading.arrays import array_rows
    from qgt.workbench.reading.encoding import encode_ids
    from qgt.workbench.reading.images import image_rows, read_cifar
    from qgt.workbench.reading.rows import decode_file, read_text
    from qgt.workbench.reading.sources import split_files
    from qgt.workbench.reading.splitting import stratified
    from qgt.workbench.row_task import RowTask
    from qgt.workbench.runs import Run, open_run
    from qgt.workbench.studies.measures import Measure, Results
    from qgt.workbench.studies.row_scores import RowScores
    from qgt.workbench.torch_data import dataset_from_torch

__all__ = [
    "Measure",
    "Monitor",
    "Results",
    "RowScores",
    "RowTask",
    "Rows",
    "Run",
    "array_rows",
    "bigram",
    "bigram_model",
    "build_model",
    "confusion",
    "dataset_from_torch",
    "decode_file",
    "encode_ids",
    "evaluate",
    "image_rows",
    "load_splits",
    "macro_f1",
    "make_splits",
    "make_task",
    "open_run",
    "read_cifar",
    "read_text",
    "score",
    "split_files",
    "stratified",
    "train",
]

_HOMES = {
    "qgt.workbench.building": ("build_model",),
    "qgt.workbench.data": ("load_splits", "make_splits", "make_task"),
    "qgt.workbench.evaluation.metrics": ("bigram", "bigram_model", "confusion", "macro_f1"),
    "qgt.workbench.evaluation.scoring": ("score",),
    "qgt.workbench.experiment": ("evaluate", "train"),
    "qgt.workbench.monitor": ("Monitor",),
    "qgt.workbench.reading.arrays": ("array_rows",),
    "qgt.workbench.reading.encoding": ("encode_ids",),
    "qgt.workbench.reading.images": ("image_rows", "read_cifar"),
    "qgt.reader": ("Rows",),
    "qgt.workbench.reading.rows": ("decode_file", "read_text"),
    "qgt.workbench.reading.sources": ("split_files",),
    "qgt.workbench.reading.splitting": ("stratified",),
    "qgt.workbench.row_task": ("RowTask",),
    "qgt.workbench.runs": ("Run", "open_run"),
    "qgt.workbench.studies.measures": ("Measure", "Results"),
    "qgt.workbench.studies.row_scores": ("RowScores",),
    "qgt.workbench.torch_data": ("dataset_from_torch",),
}

__getattr__, __dir__ = lazy_names(__name__, _HOMES)
