"""Which thing is the subject, and how much of the picture it is, for a mirror ellipsoid that stands on a table."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import analytic
import cv2
import numpy as np
import pytest
from panoless.footage import outlines, segmenter, tracking
from panoless.footage.parallax import Parallax
from panoless.footage.shots import Shot
from panoless.footage.tightening import tighten
from panoless.footage.views import View
from panoless.formats.camera import Camera
from panoless.formats.errors import PanoLessError
from PIL import Image
from scipy.spatial.transform import Rotation
from test_walk import prepared, write_photos
from walks import OnTable

SCENE = OnTable(views=14, size=240, span=40, distance=5.5, backdrop="world", tint=(0.8, 0.8, 0.8))
CAMERAS = [Camera.from_angle(pose, SCENE.size, SCENE.size, analytic.ANGLE) for pose in SCENE.poses()]


@cache
def filmed():
    """Noisy 8-bit pictures, the true masks, and the parts of those that do not mirror the table."""
    colours, coverages, normals = map(
        np.array, zip(*(SCENE.trace(pose, fine=1) for pose in SCENE.poses()), strict=True)
    )
    tops = coverages > 0.5
    for top, normal, camera in zip(tops, normals, CAMERAS, strict=True):
        rays = camera.rays()[top]
        points = analytic.hit_ellipsoid(camera.position, rays)[1] @ analytic.SHAPE.T
        reflected = rays - 2 * (rays * normal[top]).sum(1, keepdims=True) * normal[top]
        top[top.copy()] = ~SCENE.on_table(points, reflected)[0]
    noise = np.random.default_rng(0).normal(0, 2, colours.shape)
    return np.uint8((255 * analytic.srgb(colours) + noise).clip(0, 255)), coverages > 0.5, tops


def views_of(folder, pictures):
    write_photos(folder, pictures)
    return [View(folder / f"images/photo {index}.png", *one.shape[1::-1]) for index, one in enumerate(pictures)]


def tightened(folder, pictures, rough):
    shots = [Shot(view, camera, np.zeros(5)) for view, camera in zip(views_of(folder, pictures), CAMERAS, strict=True)]
    found = tighten(shots, dict(zip(shots, rough, strict=True)).get, lambda share: None)
    return np.array([outlines.fill(found[shot], SCENE.size, SCENE.size) > 127 for shot in shots])


def test_the_half_that_mirrors_the_table_is_added(tmp_path):
    pictures, masks, tops = filmed()
    assert segmenter.overlap(tops, masks) < 0.75
    assert segmenter.overlap(tightened(tmp_path, pictures, tops), masks) > 0.93


def test_the_backdrop_under_a_handle_is_cut_out_and_an_unsure_reflection_is_not(tmp_path):
    pictures, bodies = (one.copy() for one in filmed()[:2])
    angles = np.linspace(0, np.pi, 40)
    arch = np.column_stack([0 * angles, 0.5 * np.cos(angles), 0.55 + 0.8 * np.sin(angles)])
    handles, spanned = np.zeros((2, *bodies.shape), np.uint8)
    for camera, handle, span in zip(CAMERAS, handles, spanned, strict=True):
        pixels = np.int32(camera.project(arch)[0])
        cv2.polylines(handle, [pixels], False, 1, 9)
        cv2.fillPoly(span, [pixels], 1)
    pictures[(handles > 0) & ~bodies] = 15
    masks = bodies | (handles > 0)
    gaps = (spanned > 0) & ~masks
    rough = np.where(gaps, outlines.UNSURE, masks)
    rough[:, 100:140, 100:140] = outlines.UNSURE
    found = tightened(tmp_path, pictures, rough)
    assert found[gaps].mean() < 0.3 and found[:, 100:140, 100:140].all()
    assert segmenter.overlap(found, masks) > 0.93


def test_the_object_shows_parallax_and_a_patch_of_the_table_does_not(tmp_path):
    pictures, masks, _ = filmed()
    parallax, patch = Parallax(views_of(tmp_path, pictures), 7), np.zeros_like(masks[7])
    patch[200:230, 60:180] = True
    assert parallax.relief(masks[7]) > tracking.FULL_RELIEF and parallax.relief(patch) < 0.03


def test_a_small_subject_away_from_the_middle_is_preferred_to_a_mat_there(tmp_path):
    mat, shapes = np.array([[1.6, -0.5], [1.6, 0.5], [2.6, 0.5], [2.6, -0.5]]), []
    pictures = np.full((SCENE.views, 400, SCENE.size, 3), (190, 170, 150), np.uint8)
    for picture, colours, mask, camera in zip(pictures, *filmed()[:2], CAMERAS, strict=True):
        corners = camera.project(np.column_stack([mat, np.full(4, -0.8)]))[0]
        cv2.fillPoly(picture, [np.int32(corners)], (40, 60, 130), cv2.LINE_AA)
        picture[: SCENE.size][mask] = colours[mask]
        shapes.append(np.pad(mask, ((0, 400 - SCENE.size), (0, 0))))
    views = views_of(tmp_path, pictures)
    view, found = next(tracking.rough_masks(views, None, "cpu", lambda share: None))
    assert segmenter.overlap(found > 127, shapes[views.index(view)]) > 0.85


def test_a_distant_backdrop_does_not_hide_the_tables_parallax(tmp_path):
    write_photos(tmp_path / "in", *filmed()[:2])
    found = np.array([frame.to_world for frame in prepared(tmp_path / "in", tmp_path / "out")])
    true = np.array(SCENE.poses())
    assert len(found) == SCENE.views
    ours, theirs = (poses[:, :3, 3] - poses[:, :3, 3].mean(0) for poses in (found, true))
    assert Rotation.align_vectors(ours / np.linalg.norm(ours), theirs / np.linalg.norm(theirs))[1] < 0.03


def test_masks_of_no_common_thing_are_shown(tmp_path):
    rng, pictures = np.random.default_rng(0), filmed()[0]
    write_photos(tmp_path / "in", pictures, np.ones(pictures.shape[:3]) * (rng.random(pictures.shape[:3]) > 0.001))
    with pytest.raises(PanoLessError, match="masks") as raised:
        prepared(tmp_path / "in", tmp_path / "out")
    sheet = Path(str(raised.value).partition("drawn in ")[2])
    assert Image.open(sheet).size == (1024, 512)


def test_the_segmenter_keeps_to_the_cpu_when_asked_and_leaves_triton_alone():
    script = (
        "import sys, torch; from panoless.footage import segmenter; model = segmenter._load();"
        "segmenter._load = lambda: model; torch.cuda.is_available = lambda: True; segmenter.Segmenter('cpu');"
        "print(model.device, 'triton' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "cpu False\n"
