"""A hook of MkDocs that gives each public module, one with an `__all__`, a page of reference."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]
PACKAGES = ["qgt", "plugins/qgt_plugins", "backends/qgt_backends", "conformance/qgt_conformance"]


def public_modules() -> list[str]:
    return sorted(
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")
        for package in map(ROOT.joinpath, PACKAGES)
        for path in package.rglob("*.py")
        if re.search(r"^__all__ =", path.read_text("utf-8"), re.M)
    )


def on_config(config: MkDocsConfig) -> None:
    config.nav.append({"API": [{name: f"api/{name}.md"} for name in public_modules()]})


def on_files(files: Files, config: MkDocsConfig) -> None:
    for name in public_modules():
        files.append(File.generated(config, f"api/{name}.md", content=f"# `{name}`\n\n::: {name}"))
