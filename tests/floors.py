"""Write pip constraints that pin each dependency to the lowest version that pyproject.toml admits.

python tests/floors.py FILE
"""

import re
import sys
import tomllib
from pathlib import Path


def floors():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    found = (re.match(r"([\w-]+)>=([\d.]+)", entry) for group in groups for entry in group)
    return sorted({f"{match[1]}=={match[2]}" for match in found})


if __name__ == "__main__":
    Path(sys.argv[1]).write_text("\n".join(floors()))
