"""What is scored: one of our results, drawn in memory, or the files that any method wrote."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from ..formats import result as names
from ..formats.camera import Camera
from ..formats.errors import PanoLessError
from ..formats.paths import bare, find_image
from ..formats.photos import Photo
from ..formats.transforms import ListedFrame, read_transforms
from .files import View, find_map, find_normals, read_map, read_view

LEAST_ALPHA = 1e-4  # keeps the division by alpha finite; far below one 8-bit step

Viewer = Callable[[str, Camera], View]  # from a test frame's stem and camera


@dataclass(frozen=True)
class Entry:
    environment: np.ndarray | None  # (H, 2 H, 3), linear
    visibility: np.ndarray | None  # (H, 2 H, 3), 0 to 1
    viewer: Viewer | None
    cameras: list[ListedFrame] = field(default_factory=list)  # the training cameras, as the method refined them


def stem_of(frame: ListedFrame) -> str:
    return bare(Path(frame.file_path)).name


def read_entry(result: Path, tests: list[ListedFrame], views: Path | None = None, device: str = "auto") -> Entry:
    """`result` is a result folder, another method's folder, or a map. `views` names a folder of its test views."""
    for path in filter(None, (result, views)):
        if not path.exists():
            raise PanoLessError(f"{path} does not exist.")
    viewer = _stored_views(views, tests) if views else None
    if views and tests and not viewer:
        raise PanoLessError(
            f"{views} has no test views, such as {stem_of(tests[0])}.png or {stem_of(tests[0])}_normal.npy."
        )
    if result.is_file():
        return Entry(read_map(result), None, viewer)
    environment, visibility = (find_map(result / Path(name).stem) for name in (names.ENVIRONMENT, names.VISIBILITY))
    cameras = []
    if (result / names.REPORT).is_file() and (result / names.SURFELS).is_file():
        names.read_report(result)
        viewer = viewer or _drawn_views(result, device)
        cameras = read_transforms(result / names.CAMERAS)
    viewer = viewer or _stored_views(result / "test", tests) or _stored_views(result, tests)
    if not environment and not viewer:
        raise PanoLessError(f"{result} has no {names.ENVIRONMENT} (or .hdr or .png), and no test views.")
    return Entry(
        read_map(environment) if environment else None,
        read_map(visibility, is_colour=False) if visibility else None,
        viewer,
        cameras,
    )


def _stored_views(folder: Path, tests: list[ListedFrame]) -> Viewer | None:
    """Colours and normals must each exist for all test views or none, so that views cannot be cherry-picked."""
    stems = [stem_of(frame) for frame in tests]
    found = False
    for what, find in (("image", find_image), ("normals", find_normals)):
        missing = [stem for stem in stems if not find(folder / stem)]
        if 0 < len(missing) < len(stems):
            raise PanoLessError(f"{folder} lacks the {what} of {len(missing)} test views, such as {missing[0]!r}.")
        found |= len(missing) < len(stems)
    if found and len(set(stems)) < len(stems):
        raise PanoLessError(f"{tests[0].source} has frames of the same name, so {folder} cannot hold them all.")
    return (lambda stem, _: read_view(folder / stem)) if found else None


def _drawn_views(result: Path, device: str) -> Viewer:
    @cache
    def loaded() -> Callable[[Camera], tuple[np.ndarray, np.ndarray]]:
        from ..trainer.render import painter

        return painter(result, device, lambda _: None)

    def view(stem: str, camera: Camera) -> View:
        colour, normals = loaded()(camera)
        return View(Photo(colour[..., :3] / colour[..., 3:].clip(LEAST_ALPHA), colour[..., 3].clip(0, 1)), normals)

    return view
