"""The usual measure: train and test."""

import qgt
from qgt.config import Config
from qgt.workbench import Measure, Results

_LEFT_OUT = ("seconds", "cpu_seconds", "changes", "floor_name")


class Train(Measure):
    """Gives what `qgt train --json` does, and the best validation loss. No weights are kept."""

    def __call__(self, config: Config) -> Results:
        run = qgt.fit(config)
        details = run.task.details(run.scored) if run.scored else {}
        result = {k: v for k, v in run.result.items() if k not in (*_LEFT_OUT, *details)}
        result["warnings"] = sorted({warning["kind"] for warning in result["warnings"]})
        result["bill"] = {key: value for key, value in result["bill"].items() if key != "stages"}
        valid = {"loss": min(loss for _, loss in run.history["valid"])}
        return {"test": result.pop("test"), "valid": valid, **result, "run": run}
