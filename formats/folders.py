"""Output folders that appear whole or not at all, and never at the cost of the user's own files."""

import glob
import hashlib
import json
import os
import shutil
import stat
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import PanoLessError, writing
from .places import first_held, holds, resolved
from .transforms import read_json

MANIFEST = ".panoless-files.json"  # what kind of output this is, and a hash of each file as it was written
LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")  # left by file browsers
ABANDONED = 24 * 3600  # seconds after which a scratch folder is taken for that of a run that was killed
ATTEMPTS = 20  # to take a name that other runs want too
KEPT = ".kept-"  # in the name of a finished output that could not take its place; nothing ever deletes one


def check_replaceable(target: Path, kind: str, inputs: Iterable[Path] = ()) -> Path:
    """The resolved place of `target`, which is the one to write. Raises whatever can be known before the work.

    It must be absent, empty, or an earlier output of this `kind` that nobody has changed, and hold no `inputs`."""
    place = resolved(target)
    if holds(place, Path.cwd()):
        raise PanoLessError(f"The output {place} cannot be or hold the current folder; name a folder inside that.")
    _put_back(place)
    if held := first_held(place, inputs):
        raise PanoLessError(f"{held} is an input, and the output {place} would replace it; choose another folder.")
    with writing(place):
        _check_settled(place, kind)
        _check_parent(place)
    return place


@contextmanager
def staged_folder(target: Path, kind: str, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """`filling`, for a job that does all its work inside the block."""
    with filling(check_replaceable(target, kind, inputs), kind) as scratch:
        yield scratch


@contextmanager
def filling(place: Path, kind: str) -> Iterator[Path]:
    """A scratch folder that is published if the block succeeds, and vanishes if it does not.

    `place` comes from `check_replaceable`. Whatever has happened to it since, the block runs."""
    with writing(place):
        scratch = _new_folder(sibling(place, "partial"))
        try:
            yield scratch
        except BaseException:
            shutil.rmtree(scratch, ignore_errors=True)
            raise
    publish(scratch, place, kind)


@contextmanager
def replacing(file: Path, scratch: Path | None = None) -> Iterator[Path]:
    """An atomic write: a scratch file that is renamed to `file` if the block succeeds, and deleted if it does not.

    A fixed `scratch` name lets the next run overwrite what a killed one left."""
    scratch = scratch or sibling(file, "partial")
    try:
        yield scratch
        scratch.replace(file)
    finally:
        with suppress(OSError):
            scratch.unlink()


def publish(finished: Path, target: Path, kind: str) -> None:
    """Rename a `finished` folder to `target`, which is on the same disk, in place of an earlier output.

    If that cannot be done, the folder is kept under a visible name, which the error gives."""
    place = resolved(target)
    try:
        with writing(place):
            files = {name: file_digest(path) for name, path in _files(finished)}
            (finished / MANIFEST).write_text(json.dumps({"kind": kind, "files": files}, indent=1), encoding="utf-8")
            _swap(finished, place, kind)
    except PanoLessError as error:
        raise PanoLessError(f"{error} The finished {kind} is kept in {_keep(finished, place)}") from error
    _tidy(place)


def _check_settled(place: Path, kind: str) -> None:
    """A check that fails while another run is replacing the folder is made again."""
    for attempt in range(1, ATTEMPTS + 1):
        before = _identity(place)
        try:
            _check_movable(place)
            return _check_unchanged(place, kind)
        except (PanoLessError, OSError):
            is_settled = _identity(place) == before and (before or attempt > 2)
            if is_settled or attempt == ATTEMPTS:
                raise


def _check_movable(place: Path) -> None:
    nearest = _nearest_existing(place)
    if not nearest.is_dir():
        raise PanoLessError(f"{nearest} is a file; the output must be a folder.")
    if not os.access(nearest, os.W_OK):
        raise PanoLessError(f"Cannot write to {nearest}; choose another output folder.")
    if nearest != place:
        return
    if os.path.ismount(place):
        raise PanoLessError(f"{place} is the top of a drive, which cannot be replaced; name a folder inside it.")
    parent = place.parent.stat()
    if parent.st_mode & stat.S_ISVTX and os.geteuid() not in (0, parent.st_uid, place.stat().st_uid):
        raise PanoLessError(f"{place} is another user's, so it cannot be replaced; choose another output folder.")


def _check_parent(place: Path) -> None:
    """Create the longest name that is needed there, since permission bits say little on Windows or a share."""
    home = _nearest_existing(place.parent)
    probe = home / sibling(place, "replaced").name
    try:
        probe.mkdir()
    except OSError as error:
        raise PanoLessError(f"Cannot write to {home}: {error.strerror}; choose another output folder.") from error
    shutil.rmtree(probe, ignore_errors=True)


def _check_unchanged(place: Path, kind: str) -> None:
    if not place.exists():
        return
    manifest = read_json(place / MANIFEST) if (place / MANIFEST).is_file() else {}
    if manifest.get("kind", kind) != kind:
        raise PanoLessError(f"{place} holds a {manifest['kind']}, not a {kind}; choose another output folder.")
    written = manifest.get("files", {})
    # Without a manifest, even an empty subfolder is the user's.
    found = _files(place) if manifest else ((path.name, path) for path in place.iterdir() if not _is_litter(path))
    for name, path in found:
        if name not in written or path.is_symlink() or written[name] != file_digest(path):
            state = "was changed after PanoLess wrote it" if name in written else "was not written by PanoLess"
            raise PanoLessError(f"{path} {state}, so its folder is not replaced; choose another output folder.")


def _swap(finished: Path, place: Path, kind: str) -> None:
    for attempt in range(1, ATTEMPTS + 1):
        _check_settled(place, kind)
        try:
            with suppress(FileNotFoundError):
                place.rename(sibling(place, "earlier"))
            finished.rename(place)
            return
        except OSError:  # as when another run was quicker
            if attempt == ATTEMPTS:
                raise
        finally:
            _put_back(place)


def _keep(finished: Path, place: Path) -> Path:
    """Where `finished` is from now on: beside `place`, or where it was if even a copy fails."""
    kept = place.with_name(f"{place.name}{KEPT}{uuid.uuid4().hex[:8]}")
    with suppress(OSError):
        return finished.rename(kept)
    with suppress(OSError):  # Windows does not rename a folder while a virus scanner reads a file in it
        copy = shutil.copytree(finished, _new_folder(kept), dirs_exist_ok=True)
        shutil.rmtree(finished, ignore_errors=True)
        return copy
    return finished


def _new_folder(wanted: Path) -> Path:
    """Made higher up if its parent has been closed to us since the check, so that the work is not lost."""
    for home in wanted.parents[:-1]:
        with suppress(PermissionError):
            (home / wanted.name).mkdir(parents=True)
            return home / wanted.name
    wanted.mkdir(parents=True)
    return wanted


def _put_back(target: Path) -> None:
    """Undo the first of `publish`'s two renames, if the second never came."""
    for earlier in _siblings(target, "earlier"):
        if not target.exists():
            with suppress(OSError):
                earlier.rename(target)


def _tidy(target: Path) -> None:
    """Delete old scratch folders. An earlier output is renamed first, so that half of one is never put back."""
    with suppress(OSError):
        for earlier in _siblings(target, "earlier"):
            earlier.rename(sibling(target, "replaced"))
        abandoned = [path for path in _siblings(target, "partial") if time.time() - path.stat().st_mtime > ABANDONED]
        for folder in _siblings(target, "replaced") + abandoned:
            shutil.rmtree(folder, ignore_errors=True)


def sibling(target: Path, role: str) -> Path:
    """A hidden name beside `target` that nothing else has."""
    return target.with_name(f".{target.name}.{role}-{uuid.uuid4().hex[:8]}")


def _siblings(target: Path, role: str) -> list[Path]:
    return list(target.parent.glob(f".{glob.escape(target.name)}.{role}-{'[0-9a-f]' * 8}"))


def _nearest_existing(place: Path) -> Path:
    return next((path for path in (place, *place.parents) if os.path.lexists(path)), place)


def _identity(folder: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return folder.stat().st_ino, folder.stat().st_ctime_ns
    return None


def _files(folder: Path, prefix: str = "") -> Iterator[tuple[str, Path]]:
    """Links count as files. A subfolder that cannot be read raises, where `rglob` would take it for empty."""
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            yield from _files(path, f"{prefix}{path.name}/")
        elif path.name != MANIFEST and not _is_litter(path):
            yield prefix + path.name, path


def _is_litter(path: Path) -> bool:
    return path.name in LITTER and path.is_file()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
