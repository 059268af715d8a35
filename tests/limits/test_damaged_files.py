"""Whatever one value of a stored file is changed to, reading it works or raises qgt's own error."""

import contextlib
import json
import os
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

import qgt
from qgt.circuit import Circuit, Input, Weight, count, from_json, ops, to_json
from qgt.config import read_config
from qgt.errors import ConfigError, LimitError, QgtError, RunError
from qgt.workbench.cli import main

TESTS = Path(__file__).parents[1]
DEPTH = int(os.environ.get("QGT_FUZZ", 1))  # Raise it for a long search.
GONE = object()
NUMBERS = [-1, 0, 3, 0.5, 10**12, 10**400, float("nan"), float("inf")]
VALUES = [GONE, True, "", "x\x1b", [], [[]], ["x"], [-1], {}, {"x": 1}, *NUMBERS]
ROWS = np.random.default_rng(0).normal(size=(40, 3))


def places(value, path=()):
    """Yield the path to every value, but to only the first two items of a list."""
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(2, len(value))):
            yield from places(value[key], (*path, key))


def changed(value, path, new):
    if not path:
        return {} if new is GONE else new
    copy = value.copy()
    if len(path) == 1 and new is GONE:
        del copy[path[0]]
    else:
        copy[path[0]] = changed(value[path[0]], path[1:], new)
    return copy


def damaged(value, *, toml=False):
    paths = st.sampled_from(list(places(value))[toml:])
    values = st.sampled_from(VALUES if toml else [None, *VALUES])
    return st.builds(lambda path, new: changed(value, path, new), paths, values)


def damage_each(path, use, examples):
    """Call `use` with one damaged copy of a file after another in its place."""
    whole, toml = path.read_text("utf-8"), path.suffix == ".toml"

    @settings(max_examples=examples * DEPTH)
    @given(damaged(tomllib.loads(whole) if toml else json.loads(whole), toml=toml))
    def check(value):
        path.write_text(tomli_w.dumps(value) if toml else json.dumps(value), "utf-8")
        with contextlib.suppress(QgtError):
            use()

    use()
    check()


def command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    assert stop.value.code in (0, 2)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    qgt.fit("classical", (ROWS, ROWS[:, 0] > 0), settings={"train.steps": 2}, out=folder)
    return folder


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def test_a_damaged_config():
    Path("config.toml").write_text(read_config("tiny").to_toml())
    damage_each(Path("config.toml"), lambda: read_config("config.toml"), 200)


def test_a_damaged_circuit():
    gates = [ops.CRY(2 * Weight(0), 0, 1), ops.RZ(Input(0), 1)]
    path = Path("circuit.json")
    path.write_text(to_json(Circuit(2, gates)))
    damage_each(path, lambda: count(from_json(path.read_text())), 200)


@pytest.mark.parametrize("name", ["config.toml", "metrics.json", "run.json", "vocabulary.json"])
def test_a_damaged_run(run, name):
    def use():
        opened = qgt.open_run(run)
        opened.predict(ROWS)
        opened.evaluate()
        assert len(opened.table)

    damage_each(run / name, use, 40)


@pytest.mark.parametrize("name", ["study.json", "runs/4383e420102c993a.json"])
def test_a_damaged_study(tmp_path, name):
    folder = shutil.copytree(TESTS / "studies/study-format-1", tmp_path / "study")
    damage_each(folder / name, lambda: command("report", folder), 4)


@pytest.mark.parametrize("counts", [[1], [1, 2, 3], [-1, 4], [10**30, 1], ["1", "2"]])
def test_edited_counts_are_named(run, counts):
    path = run / "vocabulary.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"counts": counts}))
    with pytest.raises(RunError, match=r"vocabulary\.json.*counts"):
        qgt.open_run(run)


@pytest.mark.parametrize("name", ["weights.safetensors", "test.safetensors"])
def test_zeroed_numbers_fail_the_checksum(run, name):
    content = (run / name).read_bytes()
    (run / name).write_bytes(content[:-40] + bytes(40))
    with pytest.raises(RunError, match="checksum"):
        qgt.open_run(run)


@pytest.mark.parametrize("depth", [100, 5000])
def test_deep_nesting_is_refused(run, depth):
    nest = "[" * depth + "]" * depth
    for text in (f"a = {nest}", "a" + ".a" * 20 * depth + " = 1"):
        Path("deep.toml").write_text(text)
        with pytest.raises(ConfigError, match="nested"):
            read_config("deep.toml")
    with pytest.raises(ConfigError, match="nested"):
        qgt.fit(settings={"a." * depth + "b": 1})
    with pytest.raises(QgtError, match="circuit"):
        from_json(nest)
    (run / "run.json").write_text(nest)
    with pytest.raises(RunError, match="nested"):
        qgt.open_run(run)


def test_a_huge_file_or_line_is_refused(monkeypatch):
    monkeypatch.setenv("QGT_MAX_FILE_MIB", "0.01")
    Path("long.toml").write_text("# x\n" * 5000)
    with pytest.raises(LimitError, match="QGT_MAX_FILE_MIB"):
        read_config("long.toml")
    Path("line.txt").write_text("word " * 5000)
    with pytest.raises(LimitError, match=r"A line of .*line\.txt"):
        qgt.fit(data="line.txt")
    Path("lines.txt").write_text("word\n" * 5000)
    assert qgt.fit("classical", "lines.txt", settings={"train.steps": 1}).result["steps"] == 1
