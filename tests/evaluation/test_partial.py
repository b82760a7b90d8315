"""`panoless partial`, on an orbit that crosses itself once, as Shiny Blender's does."""

import json

import numpy as np
import pytest
from analytic import pose
from PIL import Image

CROSSING = 130  # azimuth
CENTRE = np.array([5.0, -3.0, 2.0])
PHASES = (np.arange(180) + 20.3) * 2 * np.pi / 180
POSES = [pose(CROSSING + 140 * np.sin(phase), 20 + 35 * np.sin(2 * phase)) for phase in PHASES]


@pytest.fixture
def orbit(tmp_path):
    """Each image's one pixel holds its number. The validation split repeats the test split."""
    folder, frames = tmp_path / "orbit", {"train": [], "test": []}
    for number, to_world in enumerate(POSES):
        split, moved = "test" if number % 3 else "train", to_world.copy()
        moved[:3, 3] += CENTRE
        stem = f"./{split}/r_{len(frames[split])}"
        (folder / split).mkdir(parents=True, exist_ok=True)
        for ending in (".png", "_normal.png"):
            Image.new("L", (1, 1), number).save(folder / (stem + ending))
        frames[split].append({"file_path": stem, "transform_matrix": moved.tolist()})
    for split, listed in (frames | {"val": frames["test"]}).items():
        (folder / f"transforms_{split}.json").write_text(json.dumps({"camera_angle_x": 0.7, "frames": listed}))
    return folder


def numbers_in(folder, split):
    """Reads a split as code for Shiny Blender does, and checks that images, normals and poses still belong together."""
    listing, numbers = json.loads((folder / f"transforms_{split}.json").read_text()), []
    assert listing["camera_angle_x"] == 0.7
    for frame in listing["frames"]:
        number, normal = (
            Image.open(folder / (frame["file_path"] + end)).getpixel((0, 0)) for end in (".png", "_normal.png")
        )
        assert number == normal and np.array(frame["transform_matrix"])[:3, 3] == pytest.approx(
            POSES[number][:3, 3] + CENTRE
        )
        numbers.append(number)
    assert len(list((folder / split).iterdir())) == 2 * len(numbers)
    return numbers


def within(azimuth, degrees):
    toward = pose(azimuth, 0)[:3, 2]
    return {number for number, one in enumerate(POSES) if one[:3, 2] @ toward > np.cos(np.radians(degrees))}


def test_keeps_the_crossings_hemisphere_and_splits_it_40_to_60(orbit, panoless, snapshot, tmp_path):
    before = snapshot(orbit)
    assert panoless("partial", orbit, "-o", tmp_path / "cut")[0] == 0
    train, test = (numbers_in(tmp_path / "cut", split) for split in ("train", "test"))
    assert within(CROSSING, 89) <= {*train, *test} <= within(CROSSING, 91)
    assert len({*train, *test}) == len(train + test) and len(train) == round(0.4 * len(train + test))
    assert {number % 3 for number in train} == {0, 1, 2} and snapshot(orbit) == before
    panoless("partial", orbit, "-o", tmp_path / "cut")
    assert numbers_in(tmp_path / "cut", "train") == train
    panoless("partial", orbit, "-o", tmp_path / "cut", "--seed", 1)
    assert numbers_in(tmp_path / "cut", "train") != train


def test_the_side_can_be_chosen(orbit, panoless, tmp_path):
    panoless("partial", orbit, "-o", tmp_path / "cut", "--toward", 2, 0, 0, "--angle", 50)
    assert {*numbers_in(tmp_path / "cut", "train"), *numbers_in(tmp_path / "cut", "test")} == within(0, 50)


def test_masks_and_the_true_map_come_along_but_not_the_visibility(dataset, panoless, tmp_path):
    source = tmp_path / "source"
    panoless("partial", dataset, "-o", source)
    (source / "masks").mkdir()
    Image.new("L", (64, 64), 255).save(source / "masks/r_0.png")
    assert panoless("partial", source, "-o", tmp_path / "cut", "--angle", 180)[0] == 0
    frames = [f for path in (tmp_path / "cut").glob("transforms*") for f in json.loads(path.read_text())["frames"]]
    masked = [frame for frame in frames if "mask_path" in frame]
    assert len(masked) == 2 and all((tmp_path / "cut" / frame["mask_path"]).is_file() for frame in masked)
    assert [path.name for path in (tmp_path / "cut/truth").iterdir()] == ["environment.exr"]


def test_refusals_lose_nothing(orbit, panoless, refusal, snapshot, tmp_path):
    cut = tmp_path / "cut"
    panoless("partial", orbit, "-o", cut)
    before = snapshot(tmp_path)
    assert "holds the source" in refusal("partial", cut, "-o", cut)
    assert "not written by PanoLess" in refusal("partial", cut, "-o", orbit)
    assert "too few" in refusal("partial", orbit, "-o", cut, "--toward", 0, 0, -1, "--angle", 5)
    assert "not zero" in refusal("partial", orbit, "-o", cut, "--toward", 0, 0, 0)
    assert "transforms_train.json" in refusal("partial", tmp_path / "nowhere", "-o", cut)
    assert snapshot(tmp_path) == before
