"""`panoless evaluate`, on our result and on files such as other methods write."""

import json
import shutil

import cv2
import numpy as np
import pytest
from analytic import Scene, map_directions, read_exr, srgb, write_exr
from panoless.formats import extras
from PIL import Image
from scipy.spatial.transform import Rotation

DIRECTIONS, SHARES = map_directions(64)
WORLD = Scene().world(DIRECTIONS)


@pytest.fixture
def scores_of(panoless):
    def run(*words):
        status, output, complaints = panoless("evaluate", *words, "--json")
        assert status == 0, complaints
        return json.loads(output)

    return run


@pytest.fixture
def rival(dataset, tmp_path):
    """A folder with the true map and the true views."""
    folder = shutil.copytree(dataset / "test", tmp_path / "rival")
    save_map(folder / "environment.exr", WORLD)
    return folder


def save_map(path, linear):
    if path.suffix == ".exr":
        write_exr(path, np.dstack([linear, np.ones(linear.shape[:2])]))
    else:
        cv2.imwrite(
            str(path), (np.float32(linear) if path.suffix == ".hdr" else np.uint8(255 * srgb(linear) + 0.5))[..., ::-1]
        )
    return path


def test_our_result_is_scored_and_left_alone(result, dataset, scores_of, panoless, snapshot):
    before, scores = snapshot(result), scores_of(result, dataset)
    assert snapshot(result) == before
    found = read_exr(result / "environment.exr")[..., :3]
    found = found.reshape(64, len(found) // 64, 128, -1, 3).mean((1, 3))
    steps = np.square(np.round(255 * srgb(found)) - np.round(255 * srgb(WORLD))).mean(-1)
    expected = 10 * np.log10(255**2 / np.average(steps, weights=SHARES * (DIRECTIONS[..., 0] > 0)))
    assert scores["map_seen"]["psnr"] == pytest.approx(expected, abs=0.02) and expected > 30
    assert scores["normals"]["mean"] < 1 and scores["views_object"]["psnr"] > 28
    table = panoless("evaluate", result, dataset, "--test-views", 1)[1]
    assert f"{scores['map_seen']['psnr']:.2f}" in table and "Test views: 1," in table and "LPIPS" not in table
    assert "Map, seen directions (50.0 % of the sphere)" in table and "Seen directions (50.0 % of the sphere)" in table


def test_a_result_in_another_frame_is_warned_of(result, capture, dataset, panoless, tmp_path):
    other = shutil.copytree(dataset, tmp_path / "other")
    shutil.copy(capture / "transforms.json", other)
    _, output, complaints = panoless("evaluate", result, other, "--test-views", 0, "--json")
    assert json.loads(output)["cameras"]["rotation_degrees"] < 0.5 and not complaints
    listing = json.loads((other / "transforms.json").read_text())
    for frame in listing["frames"]:
        frame["transform_matrix"] = np.array(frame["transform_matrix"])[[1, 2, 0, 3]].tolist()
    (other / "transforms.json").write_text(json.dumps(listing))
    assert "not the dataset's" in panoless("evaluate", result, other, "--test-views", 0)[2]


def test_aligning_scores_a_result_against_a_dataset_in_another_frame(result, capture, dataset, panoless, tmp_path):
    def run(*words):
        _, output, complaints = panoless("evaluate", result, other, "--test-views", 1, "--json", *words)
        return json.loads(output), complaints

    other = shutil.copytree(dataset, tmp_path / "other")
    shutil.copy(capture / "transforms.json", other)
    turn = Rotation.from_rotvec([0.4, -0.9, 0.6]).as_matrix()
    for name in ("transforms.json", "transforms_test.json"):
        listing = json.loads((other / name).read_text())
        for frame in listing["frames"]:
            pose = turn @ np.array(frame["transform_matrix"])[:3]
            frame["transform_matrix"] = np.column_stack([pose[:, :3], 7 * pose[:, 3] + [3, -20, 5]]).tolist()
        (other / name).write_text(json.dumps(listing))
    for path in other.glob("test/*_normal.npy"):
        np.save(path, np.load(path) @ turn.T)
    save_map(other / "truth/environment.exr", Scene().world(DIRECTIONS @ turn))
    save_map(other / "truth/visibility.exr", (DIRECTIONS @ turn)[..., [0, 0, 0]] > 0)

    scores, complaints = run()
    assert scores["map_seen"]["psnr"] < 20 and "--align" in complaints
    scores, complaints = run("--align")
    assert scores["map_seen"]["psnr"] > 30 and scores["visibility"]["recall"] > 0.95 and not complaints
    assert scores["normals"]["mean"] < 1 and scores["views_object"]["psnr"] > 28
    assert scores["cameras"]["rotation_degrees"] < 0.5


def test_aligning_needs_cameras(rival, dataset, refusal):
    assert "Aligning needs" in refusal("evaluate", rival, dataset, "--align")


def test_the_truth_scores_perfectly(rival, dataset, scores_of):
    scores = scores_of(rival, dataset, "--lpips", "--test-views", 1)
    for group in ("map", "map_seen", "views"):
        assert scores[group] == pytest.approx({"psnr": 100, "ssim": 1, "lpips": 0, "l1": 0}, abs=1e-6)
    assert scores["normals"]["rmse"] == scores["lighting"]["irradiance_error"] == 0


@pytest.mark.parametrize("suffix", [".exr", ".hdr", ".png"])
def test_a_map_alone_in_any_format_and_size(suffix, dataset, scores_of, tmp_path):
    directions = map_directions(256)[0]
    front = Scene().world(directions) * (directions[..., :1] > -0.1)
    scores = scores_of(save_map(tmp_path / f"map{suffix}", front), dataset)
    assert scores["map_seen"]["psnr"] > 45 and scores["map"]["psnr"] < 15 and "views" not in scores


def test_gain_is_divided_out_only_on_request(dataset, scores_of, tmp_path):
    golden = save_map(tmp_path / "gold.exr", WORLD * [1, 0.8, 0.4])
    assert scores_of(golden, dataset)["map"]["psnr"] < 25
    matched = scores_of(golden, dataset, "--match-gain")
    assert matched["map"]["psnr"] > 70 and matched["protocol"]["gain"] == pytest.approx([1, 1.25, 2.5])


@pytest.mark.parametrize("suffix", [".npy", ".exr", ".png"])
def test_normals_in_any_format(suffix, rival, dataset, scores_of):
    for path in list(rival.glob("*.npy")):
        truth = np.load(path).reshape(-1, 3)
        axes = np.cross(truth, [0.1, 1, 0.2])
        axes /= np.linalg.norm(axes, axis=1, keepdims=True).clip(1e-9)
        turned = Rotation.from_rotvec(8 * axes, degrees=True).apply(truth).reshape(64, 64, 3)
        turned[28:36] = 0
        path.unlink()
        if suffix == ".npy":
            np.save(path, 0.5 * turned)
        elif suffix == ".exr":
            save_map(path.with_suffix(suffix), turned)
        else:
            Image.fromarray(np.uint8(127.5 * turned + 128)).save(path.with_suffix(suffix))
    normals = scores_of(rival, dataset)["normals"]
    holes = 1 - normals["under_22.5"]
    assert normals["median"] == pytest.approx(8, abs=0.2) and normals["under_5"] == 0 and 0.1 < holes < 0.3
    assert normals["mean"] == pytest.approx(8 + 82 * holes, abs=0.2)  # half a PNG's step


def test_views_without_alpha_meet_the_truth_over_their_background(rival, dataset, scores_of):
    for path in rival.glob("r_?.png"):
        Image.alpha_composite(Image.new("RGBA", (64, 64), "white"), Image.open(path)).convert("RGB").save(path)
    black = scores_of(rival / "environment.exr", dataset, "--views", rival)
    assert black["views"]["psnr"] < 5 and black["views_object"]["psnr"] == 100
    assert scores_of(rival, dataset, "--background", "white")["views"]["psnr"] > 60


def test_the_papers_layout_as_far_as_it_has_truth(rival, dataset, scores_of, refusal, tmp_path):
    released = shutil.copytree(dataset, tmp_path / "released", ignore=shutil.ignore_patterns("truth"))
    assert scores_of(rival, released).keys() == {"format_version", "protocol", "views", "views_object", "normals"}
    scores = scores_of(rival, released, "--true-map", save_map(tmp_path / "reference.png", WORLD))
    assert scores["map"]["psnr"] > 70 and "map_seen" not in scores
    assert "in common" in refusal("evaluate", rival / "environment.exr", released)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda folder: (folder / "r_1.png").unlink(), "lacks the image of 1 test views, such as 'r_1'"),
        (lambda folder: (folder / "r_1_normal.npy").write_bytes(b"\x93NUMPY"), "truncated"),
        (lambda folder: np.save(folder / "r_1_normal.npy", np.array([{}])), "not an array of numbers"),
        (lambda folder: np.save(folder / "r_1_normal.npy", np.ones((3, 64, 64))), "not (height, width, 3)"),
        (lambda folder: Image.new("RGB", (32, 32)).save(folder / "r_2.png"), "are 32 x 32"),
        (lambda folder: save_map(folder / "environment.exr", WORLD[:, :64]), "twice as wide"),
        (lambda folder: save_map(folder / "environment.exr", WORLD * np.nan), "not finite"),
        (lambda folder: (folder / "visibility.hdr").write_bytes(b""), "not a Radiance image"),
        (lambda folder: [path.unlink() for path in folder.iterdir()], "no environment.exr"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_a_bad_entry_gets_one_line(damage, words, rival, dataset, refusal):
    damage(rival)
    assert words in refusal("evaluate", rival, dataset)


def test_bad_datasets_and_options_get_one_line(rival, dataset, refusal, tmp_path, monkeypatch):
    assert "no truth" in refusal("evaluate", rival, tmp_path)
    (tmp_path / "dataset.json").write_text('{"format_version": 99}')
    assert "update PanoLess" in refusal("evaluate", rival, tmp_path)
    assert "map height" in refusal("evaluate", rival, dataset, "--map-height", 1)
    monkeypatch.setattr(extras, "find_spec", lambda module: None)
    assert "lpips extra" in refusal("evaluate", rival, dataset, "--lpips")
