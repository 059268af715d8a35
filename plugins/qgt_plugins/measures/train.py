"""The usual measure: train and test."""

import json
import tempfile
from pathlib import Path

from qgt.config import Config
from qgt.workbench import Measure, Results, open_run, train


class Train(Measure):
    """Gives what `qgt train --json` does, and the best validation loss. No weights are kept."""

    def __call__(self, config: Config) -> Results:
        with tempfile.TemporaryDirectory() as folder:
            train(config, Path(folder))
            result = json.loads(Path(folder, "metrics.json").read_bytes())
            result["run"] = open_run(folder)
        for detail in ("seconds", "cpu_seconds", "classes", "confusion", "targets", "changes"):
            result.pop(detail, None)
        result["warnings"] = sorted({warning["kind"] for warning in result["warnings"]})
        del result["bill"]["stages"]
        losses = [loss for _, loss in result.pop("history")["valid"]]
        return {"test": result.pop("test"), "valid": {"loss": min(losses)}, **result}
