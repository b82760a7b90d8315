"""The work folder. Each step fills a folder in it, whole or not at all, and is skipped until its inputs change."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..formats.errors import PanoLessError, writing
from ..formats.events import Event, Listener, overall_fraction
from ..formats.folders import LITTER, MANIFEST, check_replaceable, file_digest, replacing, staged_folder
from ..formats.locks import locked
from ..formats.places import resolved
from ..formats.transforms import read_json

MARKER = ".panoless-footage"
WRITTEN = ".written"  # ends the name of a concluded file's hidden copy, against which edits are detected
LOCK = ".lock"
RECORD = ".step.json"  # a digest of the step's inputs, and its notes and warnings
REVISION = 2  # raise it when older work folders should be redone; the marker holds a folder's own
SHARES = {"frames": 1, "masks": 4, "poses": 4, "outlines": 2}  # usual parts of the time


@dataclass(frozen=True)
class Job:
    """What a step's function is given."""

    folder: Path  # to fill
    advance: Callable[[float], None]  # takes the share of the step that is done
    say: Listener  # for notes and warnings, which are said again when the step is reused


class Work:
    """A folder that this run has to itself: see `claimed`."""

    def __init__(self, folder: Path, listener: Listener) -> None:
        self.folder = folder
        self._listener = listener
        self.revision = self._digest = _revision(folder)

    def step(self, stage: str, name: str, inputs: object, fill: Callable[[Job], None]) -> Path:
        """The folder `name`, filled anew if `inputs` or those of any earlier step have changed."""
        self._digest = hashlib.sha256(repr((self._digest, name, inputs)).encode()).hexdigest()
        target = self.folder / name
        self._advance(stage, 0)
        if self._is_finished(target):
            for kind, text in read_json(target / RECORD)["said"]:
                self._listener(Event(kind, text))
        else:
            self._run(stage, target, fill)
        self._advance(stage, 1)
        return target

    def conclude(self, name: str, text: str) -> bool:
        """Write a file in the folder, unless the user has edited an earlier copy of the same `text`. Says if so."""
        path = self.folder / name
        copy = self.folder / f".{name}{WRITTEN}"
        content = text.encode()
        with writing(path):
            if path.is_file() and copy.is_file() and path.read_bytes() not in (copy.read_bytes(), content):
                if copy.read_bytes() == content:
                    return True
                raise PanoLessError(f"{path} was changed after PanoLess wrote it; move it, or name another --work.")
            for target in (path, copy):
                with replacing(target) as scratch:
                    scratch.write_bytes(content)
        return False

    def _run(self, stage: str, target: Path, fill: Callable[[Job], None]) -> None:
        said = []

        def say(event: Event) -> None:
            said.append((event.kind, event.text))
            self._listener(event)

        for abandoned in self.folder.glob(f".{target.name}.partial-*"):  # no other run is at work, so it was killed
            shutil.rmtree(abandoned)
        with staged_folder(target, "footage step") as scratch:
            fill(Job(scratch, lambda share: self._advance(stage, share), say))
            (scratch / RECORD).write_text(json.dumps({"inputs": self._digest, "said": said}), encoding="utf-8")

    def _is_finished(self, target: Path) -> bool:
        """Files that the user has retouched count as finished; missing ones do not."""
        if not ((target / RECORD).is_file() and (target / MANIFEST).is_file()):
            return False
        whole = all((target / name).is_file() for name in read_json(target / MANIFEST)["files"])
        return whole and read_json(target / RECORD)["inputs"] == self._digest

    def _advance(self, stage: str, share: float) -> None:
        self._listener(Event("progress", stage, overall_fraction(SHARES, stage, share)))


@contextmanager
def claimed(folder: Path, listener: Listener) -> Iterator[Work]:
    """A folder that is new, empty, or an earlier run's. Other runs are refused it until the block ends."""
    folder = resolved(folder)
    if folder.is_file():
        raise PanoLessError(f"{folder} is a file; the prepared capture needs a folder.")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in folder.iterdir()} - set(LITTER)
        if names and MARKER not in names:
            raise PanoLessError(f"{folder} holds files that PanoLess did not write; name another with --work.")
        (folder / MARKER).touch()
    with locked(folder / LOCK, f"Another run is using {folder}; let it end, or name another --work."):
        yield Work(folder, listener)


def _revision(folder: Path) -> str:
    """`REVISION`, or the folder's older one if the user has retouched its files, so that they are kept."""
    marker = folder / MARKER
    if (stored := marker.read_text(encoding="utf-8") or "1") == str(REVISION):
        return stored
    try:
        for record in folder.glob(f"[!.]*/{RECORD}"):
            check_replaceable(record.parent, "footage step")
    except PanoLessError:
        return stored
    with writing(marker):
        marker.write_text(str(REVISION), encoding="utf-8")
    return str(REVISION)


def retouched(step: Path) -> set[str]:
    """The names of the files in a step's folder that the user has changed."""
    return {name for name, digest in read_json(step / MANIFEST)["files"].items() if file_digest(step / name) != digest}


def fingerprint(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Changes when a file does, without reading it."""
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
