"""Writing new pose files for frames that are listed elsewhere."""

import json
from pathlib import Path
from typing import Any

from ..formats.transforms import ListedFrame

PER_FRAME = ("file_path", "mask_path", "transform_matrix", "source")  # never moved to the top level


def relisted(frame: ListedFrame, **changes: Any) -> dict[str, Any]:
    """A frame's keys with some changed, without its relative paths, which are invalid in another folder."""
    kept = {key: value for key, value in frame.lens.items() if not key.endswith("_path")}
    return kept | {key: value for key, value in changes.items() if value is not None}


def write_listing(path: Path, entries: list[dict[str, Any]]) -> None:
    """Keys that all frames share go to the top level, where NeRF-style loaders look for the lens."""
    shared = {
        key: value
        for key, value in entries[0].items()
        if key not in PER_FRAME and all(entry.get(key) == value for entry in entries)
    }
    frames = [{key: value for key, value in entry.items() if key not in shared} for entry in entries]
    path.write_text(json.dumps(shared | {"frames": frames}, indent=1), encoding="utf-8")
