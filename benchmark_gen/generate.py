"""Renders a recipe into a dataset."""

import json
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import bpy
import numpy as np

from ..formats import dataset
from ..formats.camera import Camera
from ..formats.errors import PanoLessError, writing
from ..formats.events import Event, Listener, ignore, within
from ..formats.folders import check_replaceable, publish
from ..formats.locks import locked
from ..formats.sphere import CUBE_FACES
from ..formats.transforms import write_transforms
from . import cycles, export
from .arcs import jittered, plan_views
from .clip import write_clip
from .filming import film
from .furniture import bake_light, build_furniture
from .geometry import Geometry
from .layout import plan_layout
from .phone import Phone
from .recipe import Recipe
from .record import LOCK, describe, is_finished, unfinished_folder
from .stage import build_stage, show_reflector, show_surroundings
from .visibility import TrueVisibility, share_of_sphere

SCRATCH = "scratch"  # inside the unfinished dataset: Blender's own files, before they are split up
FILMED_SHARES = {"views": 1, "film": 2}  # usual parts of the time, where training views are filmed too


def generate(recipe: Recipe, output: Path, listener: Listener = ignore, device: str = "auto") -> None:
    """Render `recipe` into `output`, keeping the views of an interrupted run. This replaces Blender's open file."""
    if not bpy.app.background:
        raise PanoLessError("The generator replaces the open file, so it only runs in the background: blender -b.")
    output = check_replaceable(output, "dataset", recipe.assets)
    listener(Event("progress", "Building the scene", 0.0))
    with cycles.quiet():
        reflector = build_stage(recipe)
        geometry = Geometry.of(reflector)
        device = cycles.prepare(recipe.samples, device, geometry.ball)
    views = plan_views(recipe, geometry.ball)
    layout = plan_layout(recipe, geometry.ball, geometry.floor)
    record = describe(recipe, listener)
    if is_finished(output, record):
        listener(Event("note", f"{output} already holds this dataset."))
        return
    listener(Event("note", f"Rendering with Cycles on {'the CPU' if device == 'CPU' else f'the GPU ({device})'}."))
    folder = unfinished_folder(output, record)
    lock = folder.with_name(folder.name + LOCK)
    with locked(lock, f"Another run is rendering this dataset into {output}; let it end."), writing(output):
        for name in (SCRATCH, "truth", *(split for split in views if views[split])):
            (folder / name).mkdir(parents=True, exist_ok=True)
        if layout.table:
            listener(Event("progress", "Lighting the table", 0.0))
            show_reflector(reflector)
            bake_light(build_furniture(layout, recipe.seed), recipe.map_height)
        if not (folder / dataset.TRUE_CUBEMAP).exists():
            listener(Event("progress", "Rendering the true maps", 0.0))
            show_surroundings(reflector)
            _render_true_maps(recipe, geometry.ball.centre, folder)
        show_reflector(reflector)
        visibility = TrueVisibility(geometry.blocked, recipe.map_height, layout if recipe.is_on_set else None)
        shares = FILMED_SHARES if recipe.is_filmed else {"views": 1}
        seen = _render_views(recipe, views, visibility, folder, within(listener, shares, "views"))
        if recipe.is_filmed:
            filming = within(listener, shares, "film")
            frames = film(reflector, layout, Phone.of(recipe), views["train"], folder, folder / SCRATCH, filming)
            if recipe.clip:
                write_clip(frames, folder / dataset.CLIP, folder / SCRATCH)
        if recipe.is_on_set:
            (folder / dataset.TRUE_LAYOUT).write_text(json.dumps(layout.describe(), indent=1), encoding="utf-8")
        export.write_image(folder / dataset.TRUE_VISIBILITY, np.dstack([seen] * 3))
        _write_poses(recipe, views, folder)
        record |= {"device": device, "coverage": share_of_sphere(seen)}
        (folder / dataset.RECORD).write_text(json.dumps(record, indent=1), encoding="utf-8")
        shutil.rmtree(folder / SCRATCH)
        publish(folder, output, "dataset")
    lock.unlink(missing_ok=True)


def _render_true_maps(recipe: Recipe, centre: np.ndarray, folder: Path) -> None:
    def shoot() -> export.Passes:
        cycles.render(folder / SCRATCH / "map.exr")
        return export.take_passes(folder / SCRATCH / "map.exr")

    lens = Camera.from_angle(np.eye(4), recipe.map_height // 2, recipe.map_height // 2, np.pi / 2)
    faces = [lens.posed(np.transpose([right, down, forward]), centre) for forward, right, down in CUBE_FACES.values()]
    cycles.aim_panorama(faces[0].resized(recipe.map_height, recipe.map_height), recipe.seed)
    panorama = shoot()
    export.write_image(folder / dataset.TRUE_ENVIRONMENT, panorama.colour[..., :3])
    if recipe.is_on_set:
        export.write_image(folder / dataset.TRUE_DISTANCE, panorama.depth)
    images = []
    for face in faces:
        cycles.aim(face, recipe.seed)
        images.append(shoot().colour[..., :3])
    export.write_image(folder / dataset.TRUE_CUBEMAP, np.hstack(images))


def _render_views(
    recipe: Recipe, views: dict[str, list[Camera]], visibility: TrueVisibility, folder: Path, listener: Listener
) -> np.ndarray:
    """Returns the true visibility. Each view's files are written while the next one renders."""

    def finish(stem: Path, camera: Camera, render: Path | None) -> None:
        passes = export.take_passes(render) if render else export.read_view(stem)
        if stem == frames[0][0] and not passes.colour[..., 3].any():
            raise PanoLessError("The reflector does not show in the first view; is its collection hidden in renders?")
        if render:
            export.write_view(stem, passes)
        if stem.parent.name == "train":
            visibility.add_view(camera, passes.colour[..., 3], passes.normal, passes.depth)
            if recipe.is_filmed:
                visibility.add_backdrop(camera, passes.colour[..., 3])

    frames = [(folder / name, camera) for split in views for name, camera in _named(recipe, split, views[split])]
    if kept := sum(export.is_written(stem) for stem, _ in frames):
        listener(Event("note", f"Resuming: {kept} of {len(frames)} views are already rendered."))
    pending: list[Future[None]] = []
    with ThreadPoolExecutor(1) as writer:
        for index, (stem, camera) in enumerate(frames):
            listener(Event("progress", "Rendering views", index / len(frames)))
            render = None if export.is_written(stem) else folder / SCRATCH / f"{index}.exr"
            if render:
                cycles.aim(camera, recipe.seed * len(frames) + index)
                cycles.render(render)
            if pending:
                pending.pop().result()
            pending.append(writer.submit(finish, stem, camera, render))
        pending.pop().result()
    listener(Event("progress", "Rendering views", 1.0))
    return visibility.image()


def _write_poses(recipe: Recipe, views: dict[str, list[Camera]], folder: Path) -> None:
    write_transforms(folder / dataset.TRUE_CAMERAS, _named(recipe, "train", views["train"], "../train"))
    listed = views | {"train": jittered(views["train"], recipe.jitter, recipe.seed)}
    for split, cameras in listed.items():
        if cameras:
            home = f"./{dataset.IMAGES}" if recipe.is_filmed and split == "train" else None
            write_transforms(folder / f"transforms_{split}.json", _named(recipe, split, cameras, home))


def _named(recipe: Recipe, split: str, cameras: list[Camera], home: str | None = None) -> list[tuple[str, Camera]]:
    """Each view's path without an extension. Its folder is the split's, unless `home` names another."""
    name = dataset.frame_name if recipe.is_filmed and split == "train" else "r_{}".format
    return [(f"{home or './' + split}/{name(index)}", camera) for index, camera in enumerate(cameras)]
