"""A benchmark's folder. Each dataset and run is named by a hash of its inputs, so a rerun can reuse it."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...formats.errors import PanoLessError
from ...formats.folders import LITTER, check_replaceable
from ...formats.locks import locked
from ...formats.transforms import read_json

FORMAT_VERSION = 1
MARKER = "benchmark.json"
DATASETS = "datasets"
RUNS = "runs"
REPORT = "report"
REPORT_KIND = "benchmark report"
LONGEST_LABEL = 60  # characters of a folder's name, since file systems limit it


def open_workspace(folder: Path) -> None:
    """Make `folder` a benchmark's, unless it holds anything else."""
    marker = folder / MARKER
    if not marker.is_file():
        if folder.is_dir() and any(path.name not in LITTER for path in folder.iterdir()):
            raise PanoLessError(f"{folder} is neither empty nor a benchmark's folder; choose another output folder.")
        check_replaceable(folder, "benchmark")
        folder.mkdir(parents=True, exist_ok=True)
        marker.write_text(json.dumps({"panoless_benchmark": FORMAT_VERSION}), encoding="utf-8")
    version = read_json(marker).get("panoless_benchmark")
    if not isinstance(version, int):
        raise PanoLessError(f"{marker} was not written by PanoLess; choose another output folder.")
    if version > FORMAT_VERSION:
        raise PanoLessError(f"{folder} has format version {version}; update PanoLess to open it.")
    check_replaceable(folder / REPORT, REPORT_KIND)


def fingerprint(*facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:10]


def named(label: str, *facts: Any) -> str:
    """A safe file name: the label's letters and digits, and a hash of the label and the facts."""
    words = re.sub(r"[^A-Za-z0-9]+", "-", label)[:LONGEST_LABEL].strip("-")
    return f"{words or 'scene'}-{fingerprint(label, *facts)}"


@contextmanager
def claimed(workspace: Path, part: str, name: str) -> Iterator[Path]:
    """Lock a job's folder, waiting for other processes. The system releases the lock of a process that dies."""
    if not (workspace / MARKER).is_file():
        raise PanoLessError(f"A worker cannot see {workspace}; every machine needs it at that path.")
    with locked(workspace / part / f".{name}.lock"):
        yield workspace / part / name
