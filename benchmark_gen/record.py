"""What a dataset was made from, so that it can be reproduced or resumed."""

import hashlib
import json
import tomllib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import bpy

from ..formats import dataset
from ..formats.events import Event, Listener
from ..formats.folders import MANIFEST, file_digest
from ..formats.transforms import read_json
from .recipe import SETTINGS, Recipe

UNFINISHED = ".unfinished-"  # between the output's name and the fingerprint of its record
LOCK = ".lock"  # after that; beside the folder, since Windows cannot rename one that holds an open file


def describe(recipe: Recipe, listener: Listener) -> dict[str, Any]:
    """The record of a recipe whose scene is open. Files appear by name and hash, never by path."""
    named = {key: Path(path) for key in ("file", "hdri") if (path := getattr(recipe, key))}
    linked = map(Path, bpy.utils.blend_paths(absolute=True, packed=False))
    assets = {path.resolve() for path in (*named.values(), *linked) if path.is_file()}
    for image in bpy.data.images:
        path = Path(bpy.path.abspath(image.filepath, library=image.library))
        if recipe.is_blend and image.users and image.source == "FILE" and not (image.packed_file or path.is_file()):
            listener(Event("warning", f"The image {path} is missing, and renders as magenta."))
    manifest = tomllib.loads((Path(__file__).parents[1] / "blender_manifest.toml").read_text(encoding="utf-8"))
    unused = {name for name, one in SETTINGS.items() if one.on_set and getattr(recipe, name) == getattr(Recipe, name)}
    settings = {name: value for name, value in asdict(recipe).items() if name not in unused}
    return {
        "format_version": dataset.FORMAT_VERSION,
        "versions": {"panoless": manifest["version"], "blender": bpy.app.version_string},
        "settings": settings | {key: path.name for key, path in named.items()},
        "assets": [{"name": name, "sha256": sha} for name, sha in sorted((p.name, file_digest(p)) for p in assets)],
    }


def is_finished(output: Path, record: dict[str, Any]) -> bool:
    """Whether `output`, whose files are known to be unchanged, already holds all of this record's dataset."""
    if not (output / dataset.RECORD).is_file():
        return False
    stored = read_json(output / dataset.RECORD)
    is_same = json.dumps({key: stored.get(key) for key in record}) == json.dumps(record)
    return is_same and all((output / name).is_file() for name in read_json(output / MANIFEST)["files"])


def unfinished_folder(output: Path, record: dict[str, Any]) -> Path:
    """Beside the resolved `output`. Other settings or assets get another folder, so views never mix."""
    fingerprint = hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:8]
    return output.with_name(output.name + UNFINISHED + fingerprint)
