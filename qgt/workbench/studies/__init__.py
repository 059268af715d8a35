"""Studies: a grid of configs and seeds, measured in worker processes and stored run by run."""

from qgt.workbench.studies.measures import Measure, Results

__all__ = ["Measure", "Results"]
