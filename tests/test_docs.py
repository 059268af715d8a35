"""Run the examples of the README and of each page in docs/, in order, in an empty folder.

A `toml` block whose first line is `# NAME.toml` is saved under that name. A shell block runs if it
calls `qgt` and installs nothing. A page's `python` blocks then run as one script.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, languages):
    pattern = rf"^```(?:{languages})\n(.*?)^```"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    shutil.copy(ROOT / "README.md", tmp_path)
    for block in blocks(page, "toml"):
        if named := re.match(r"# (\S+\.toml)\n", block):
            (tmp_path / named[1]).write_text(block, encoding="utf-8")
    commands = [
        ["sh", "-ec", block]
        for block in blocks(page, "sh|bash|shell")
        if re.search(r"^qgt ", block, re.M) and not re.search(r"pip install|^make ", block, re.M)
    ]
    if script := "\n".join(blocks(page, "python")):
        (tmp_path / "page.py").write_text(script, encoding="utf-8")
        commands.append([sys.executable, "page.py"])
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for command in commands:
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"{command[-1]}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", prose):
        assert (page.parent / target).exists(), target
