"""Output folders that appear whole or not at all, and never at the cost of the user's own files."""

import glob
import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import PanoLessError, writing
from .transforms import read_json

MANIFEST = ".panoless-files.json"  # what kind of output this is, and a hash of each file as it was written
LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")  # left by file browsers
ABANDONED = 24 * 3600  # seconds after which a scratch folder is taken for that of a run that was killed
ATTEMPTS = 20  # to take a name that other runs want too


def check_replaceable(target: Path, kind: str) -> None:
    """Raise unless `target` is absent, empty, or an earlier output of this `kind` that nobody has changed."""
    if target.resolve() == Path.cwd():
        raise PanoLessError("The output cannot be the current folder; name a folder inside it.")
    _put_back(target.resolve())
    for attempt in range(1, ATTEMPTS + 1):
        before = _identity(target)
        try:
            _check_writable(target)
            return _check_unchanged(target, kind)
        except (PanoLessError, OSError):
            is_settled = _identity(target) == before and (before or attempt > 2)  # or another run is replacing it
            if is_settled or attempt == ATTEMPTS:
                raise


def _check_writable(target: Path) -> None:
    nearest = next(path for path in (target, *target.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise PanoLessError(f"{nearest} is a file; the output must be a folder.")
    if not os.access(nearest, os.W_OK):
        raise PanoLessError(f"Cannot write to {nearest}; choose another output folder.")


def _check_unchanged(target: Path, kind: str) -> None:
    manifest = read_json(target / MANIFEST) if (target / MANIFEST).is_file() else {}
    if manifest.get("kind", kind) != kind:
        raise PanoLessError(f"{target} holds a {manifest['kind']}, not a {kind}; choose another output folder.")
    written = manifest.get("files", {})
    for name, path in _files(target):
        if name not in written or path.is_symlink() or written[name] != file_digest(path):
            state = "was changed after PanoLess wrote it" if name in written else "was not written by PanoLess"
            raise PanoLessError(f"{path} {state}, so its folder is not replaced; choose another output folder.")


def publish(finished: Path, target: Path, kind: str) -> None:
    """Rename a `finished` folder to `target`, which is on the same disk, in place of an earlier output."""
    files = {name: file_digest(path) for name, path in _files(finished)}
    (finished / MANIFEST).write_text(json.dumps({"kind": kind, "files": files}, indent=1), encoding="utf-8")
    place = target.resolve()
    for attempt in range(1, ATTEMPTS + 1):
        check_replaceable(target, kind)
        try:
            with suppress(FileNotFoundError):
                place.rename(_sibling(place, "earlier"))
            finished.rename(place)
            break
        except OSError:  # as when another run was quicker
            if attempt == ATTEMPTS:
                raise
        finally:
            _put_back(place)
    _tidy(place)


def _put_back(target: Path) -> None:
    """Undo the first of `publish`'s two renames, if the second never came."""
    for earlier in _siblings(target, "earlier"):
        if not target.exists():
            with suppress(OSError):
                earlier.rename(target)


def _tidy(target: Path) -> None:
    """An earlier output loses its name before its files, so that half of one is never put back."""
    with suppress(OSError):
        for earlier in _siblings(target, "earlier"):
            earlier.rename(_sibling(target, "replaced"))
        abandoned = [path for path in _siblings(target, "partial") if time.time() - path.stat().st_mtime > ABANDONED]
        for folder in _siblings(target, "replaced") + abandoned:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def staged_folder(target: Path, kind: str) -> Iterator[Path]:
    """A scratch folder that becomes `target` if the block succeeds, and vanishes if it does not."""
    check_replaceable(target, kind)
    scratch = _sibling(target.resolve(), "partial")
    try:
        with writing(target):
            scratch.mkdir(parents=True)
            yield scratch
            publish(scratch, target, kind)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _sibling(target: Path, role: str) -> Path:
    return target.with_name(f".{target.name}.{role}-{uuid.uuid4().hex[:8]}")


def _siblings(target: Path, role: str) -> list[Path]:
    return list(target.parent.glob(f".{glob.escape(target.name)}.{role}-{'[0-9a-f]' * 8}"))


def _identity(folder: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return folder.stat().st_ino, folder.stat().st_ctime_ns
    return None


def _files(folder: Path) -> Iterator[tuple[str, Path]]:
    for path in folder.rglob("*"):
        if (path.is_symlink() or not path.is_dir()) and path.name not in (MANIFEST, *LITTER):
            yield path.relative_to(folder).as_posix(), path


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
