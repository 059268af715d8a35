"""Which reader a path needs, and where its given splits are."""

import re
from pathlib import Path

import attrs

from qgt.config import DataConfig
from qgt.errors import DataError
from qgt.workbench.reading import arrays, images, tables
from qgt.workbench.reading.columns import Table
from qgt.workbench.reading.delimited import find_separator
from qgt.workbench.reading.rows import Rows, listing, read_text, text_rows

_PARTS = {"train": "train|training", "valid": "val|valid|validation|dev", "test": "test|testing"}
_ARRAYS = (".npy", ".npz")
_DELIMITED = (".csv", ".tsv")
_JSON = (".json", ".jsonl", ".ndjson")
_UNREAD = (".xls", ".xlsx", ".ods", ".parquet", ".pkl", ".pt", ".gz", ".zip")
_SAMPLE = 100_000


def read_parts(config: DataConfig) -> dict[str, Rows]:
    """Return the rows of `train`, and those of `valid` and `test` where they are given apart."""
    source = Path(config.source)
    paths = {"train": source}
    if source.suffix.lower() == ".npz":
        paths |= dict.fromkeys(arrays.parts_of(source), source)
    elif source.is_dir() and images.cifar_batches(source, "test"):
        paths["test"] = source
    elif source.is_dir():
        paths |= split_files(source)
    for part, given in (("valid", config.valid), ("test", config.test)):
        if isinstance(given, str):
            paths[part] = Path(given)
    parts = {"train": read(paths.pop("train"), config)}
    same = attrs.evolve(config, task="language" if parts["train"].labels is None else "classify")
    return parts | {part: read(path, same, part=part) for part, path in paths.items()}


def split_files(folder: Path) -> dict[str, Path]:
    """Return a folder's entries that are named as splits, such as `sst_dev.txt` or `train/`."""
    found = {}
    for part, words in _PARTS.items():
        pattern = re.compile(rf"(?<![a-z])({words})(?![a-z])")
        entries = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
        paths = [path for path in entries if pattern.search(path.name.lower())]
        if len(paths) > 1:
            raise DataError(
                f"{folder} holds several {part} files: {listing(path.name for path in paths)}. "
                "Name the files with data.source, data.valid and data.test."
            )
        if paths:
            found[part] = paths[0]
    return found if "train" in found and len(found) > 1 else {}


def read(path: Path, config: DataConfig, *, part: str = "train", labels: bool = True) -> Rows:
    """Read a file or folder by its suffix or, failing that, by its content.

    Args:
        part: The split to take from a source that holds several.
        labels: False to read inputs for prediction: labels are not needed, and a line is a text.
    """
    suffix = path.suffix.lower()
    if path.is_dir() and (batches := images.cifar_batches(path, part)):
        return images.read_cifar(batches)
    if path.is_dir():
        return images.read_folder(path, labels=labels)
    if images.is_image(path):
        if labels:
            raise DataError(f"{path} is one image. Give a folder with a folder for each class.")
        return images.read_images([path])
    if suffix == ".bin":
        return images.read_cifar([path])
    if suffix in _ARRAYS:
        return arrays.read_arrays(path, config, part, labels=labels)
    if suffix in _UNREAD:
        raise DataError(f"qgt does not read {suffix} files. Unpack {path}, or save it as CSV.")
    text = read_text(path, config.encoding)
    if not text.strip():
        raise DataError(f"{path} is empty. Check that it was saved whole.")
    if table := _table(path, text, config, labels=labels):
        return table.as_rows(config, labelled=config.task != "language" if labels else None)
    if labels:
        text = "\n".join(line.rstrip(" \t") for line in text.rstrip().split("\n")) + "\n"
        note = f"Read {path.name} as plain text: {len(text):,} characters."
        return Rows("running text", text, notes=(note,))
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    note = f"Read {path.name} as {len(lines):,} texts, one on each line."
    return text_rows(list(lines.values()), notes=(note,), lines=list(lines))


def _table(path: Path, text: str, config: DataConfig, *, labels: bool) -> Table | None:
    suffix, sample = path.suffix.lower(), _lines(text[:_SAMPLE])
    filled = [line.strip() for line in sample if line.strip()]
    if suffix in _JSON:
        return tables.json_table(path, _lines(text))
    if config.task == "language" and config.text is None and suffix not in _DELIMITED:
        return None
    if sum(bool(tables.FASTTEXT_LABEL.search(line)) for line in filled) > len(filled) / 2:
        return tables.fasttext_table(path, _lines(text))
    if sum(line.startswith('{"') for line in filled) > len(filled) / 2:
        return tables.json_table(path, _lines(text))
    separator, share = find_separator(sample)
    asked = config.task == "classify" or (config.text, config.label) != (None, None)
    if suffix in _DELIMITED or (labels and asked):
        return tables.delimited_table(path, _lines(text), separator, config)
    if share < 0.75:
        return None
    trial = tables.delimited_table(path, sample, separator, config, trial=True)
    unlabelled = not labels and ((separator == "\t" and share == 1) or trial.looks_numeric())
    if unlabelled or trial.looks_labelled():
        return tables.delimited_table(path, _lines(text), separator, config)
    return None


def _lines(text: str) -> list[str]:
    """Cut at line feeds only, and blank a code fence around the table or Excel's `sep=` line."""
    lines = text.rstrip("\n").split("\n")
    if lines[0].startswith("```") and lines[-1].strip() == "```":
        lines[0] = lines[-1] = ""
    return ["", *lines[1:]] if re.fullmatch("sep=.", lines[0]) else lines
