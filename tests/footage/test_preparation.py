"""Work folders that earlier releases wrote."""

import json
from pathlib import Path

import numpy as np
import pytest
from panoless.footage import frames, steps
from panoless.footage.preparation import make_capture
from panoless.footage.sources import find_footage
from panoless.formats.events import ignore
from PIL import Image

NAMES = [f"{number}.png" for number in range(6)]
LENS = {"w": 100, "h": 100, "fl_x": 150.0, "fl_y": 150.0, "cx": 50.0, "cy": 50.0, "camera_model": "OPENCV"}
DISTORTION = {"k1": 0.01, "k2": 0.0, "p1": 0.0, "p2": 0.0, "k3": 0.0}


def pose_text(flags):
    """As those releases wrote it, and hashed it to recognise their masks."""
    paths = [{"file_path": f"images/{name}", "mask_path": f"masks/{name}"} for name in NAMES]
    pose = {"transform_matrix": np.eye(4).tolist()}
    return json.dumps({"frames": [entry | LENS | DISTORTION | flags | pose for entry in paths]}, indent=1)


def save(folder, grey):
    for name in NAMES:
        Image.new("L", (100, 100), grey).save(folder / name)


@pytest.mark.parametrize(("revision", "flags"), [(1, {}), (2, {"fixed_focal_length": True})])
def test_painted_masks_are_used_with_the_poses_that_were_solved(tmp_path, monkeypatch, revision, flags):
    save(tmp_path, 128)
    footage, folder = find_footage(tmp_path), tmp_path / "work"
    with monkeypatch.context() as patch:
        patch.setattr(steps, "REVISION", revision)
        with steps.claimed(folder, ignore) as work:
            inputs = steps.fingerprint(footage.photos), None
            work.step("frames", "images", inputs, lambda job: frames.copy_photos(footage.photos, None, job))
            work.step("masks", "rough", None, lambda job: save(job.folder, 255))
            work.step("poses", "poses", None, lambda job: (job.folder / "transforms.json").write_text(pose_text({})))
            work.step("outlines", "masks", pose_text(flags), lambda job: save(job.folder, 255))
    save(folder / "masks", 200)

    with steps.claimed(folder, ignore) as work:
        listed = make_capture(footage, None, work)
    assert [Path(frame.file_path).name for frame in listed] == NAMES
    assert all(frame.is_calibrated and frame.distortion[0] == 0.01 for frame in listed)
    assert {Image.open(folder / frame.mask_path).getpixel((0, 0)) for frame in listed} == {200}
