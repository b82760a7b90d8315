import json

import numpy as np
import pytest
from analytic import ANGLE, Scene, map_directions, pose, srgb, write_exr
from panoless.cli import main
from PIL import Image

TEST_ANGLES = ((-30, 10), (20, -25), (40, 15))


def add_truth(scene, folder):
    """Test views in the paper's layout, and the true maps. Everything in front of the object counts as seen."""
    (folder / "test").mkdir()
    (folder / "truth").mkdir()
    frames = []
    for index, angles in enumerate(TEST_ANGLES):
        colour, alpha, normals = scene.trace(pose(*angles))
        Image.fromarray(np.uint8(255 * np.dstack([srgb(colour), alpha]) + 0.5)).save(folder / f"test/r_{index}.png")
        np.save(folder / f"test/r_{index}_normal.npy", np.float32(normals * (alpha[..., None] > 0)))
        frames.append({"file_path": f"./test/r_{index}", "transform_matrix": pose(*angles).tolist()})
    (folder / "transforms_test.json").write_text(json.dumps({"camera_angle_x": ANGLE, "frames": frames}))
    directions = map_directions(64)[0]
    for name, image in (("environment", scene.world(directions)), ("visibility", directions[..., [0, 0, 0]] > 0)):
        write_exr(folder / f"truth/{name}.exr", np.dstack([image, np.ones((64, 128))]))
    return folder


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """The analytic scene at a small size, with its truth. Tests that change it work on a copy."""
    scene = Scene(views=12, size=64)
    return add_truth(scene, scene.write(tmp_path_factory.mktemp("datasets") / "ellipsoid"))


@pytest.fixture
def panoless(capsys):
    """Runs a command, and returns its exit status, output and complaints."""
    return lambda *words: (main([str(word) for word in words]), *capsys.readouterr())


@pytest.fixture
def refusal(panoless):
    """Runs a command that must fail, and returns its one line."""

    def run(*words):
        status, output, complaints = panoless(*words, "--progress", "none")
        assert (status, output, complaints.count("\n")) == (1, "", 1)
        return complaints

    return run


@pytest.fixture
def snapshot():
    return lambda folder: {
        path.relative_to(folder): (path.read_bytes(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
        if path.is_file()
    }
