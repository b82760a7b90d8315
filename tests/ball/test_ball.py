"""A chrome ball from a still camera, from files to a result, against the ray tracer's truth."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import av
import cv2
import numpy as np
import OpenEXR
import pytest
from analytic import map_directions
from panoless.formats.errors import PanoLessError
from panoless.pipeline import reconstruct
from panoless.trainer.render import render
from panoless.trainer.settings import Settings
from PIL import Image
from tripod import SUN, Shoot, conductor, srgb

DIRECTIONS, SHARES = map_directions(128)


@dataclass
class Scored:
    """A result and the truth on one grid. The world is turned by what the cameras say, and a gain is divided out."""

    shoot: Shoot
    poses: dict
    result: object

    def __post_init__(self):
        turns = [
            camera.to_world[:3, :3] @ self.poses[Path(name).stem][:3, :3].T for name, camera in self.result.cameras
        ]
        u, _, vt = np.linalg.svd(sum(turns))
        self.rotation, self.report = u @ vt, self.result.report
        self.camera_error = max(degrees((np.trace(self.rotation.T @ turn) - 1) / 2) for turn in turns)
        fine = map_directions(512)[0] @ self.rotation
        truth = self.shoot.surroundings(np.zeros(3), fine.reshape(-1, 3)).reshape(fine.shape)
        self.truth, found, visibility = (
            cv2.resize(np.float32(image), (256, 128), interpolation=cv2.INTER_AREA)
            for image in (truth, self.result.environment, self.result.visibility)
        )
        self.trusted, self.directions = visibility > 0.5, DIRECTIONS @ self.rotation
        midtones = self.trusted & (self.truth.max(-1) < 0.8) & (self.truth.min(-1) > 0.02)
        self.gain = np.median(self.truth[midtones] / found[midtones], 0)
        self.found = found * self.gain

    def psnr(self, where=True):
        errors = np.square(srgb(self.found) - srgb(self.truth)).mean(-1)
        return -10 * np.log10(np.average(errors, weights=SHARES * self.trusted * where))

    def around(self, direction, angle):
        return self.directions @ direction / np.linalg.norm(direction) > np.cos(np.radians(angle))

    def light(self, where):
        """Over the truth's."""
        return (SHARES * where * self.found.sum(-1)).sum() / (SHARES * where * self.truth.sum(-1)).sum()


def degrees(cosine):
    return np.degrees(np.arccos(min(cosine, 1)))


def scored(shoot, folder):
    poses = shoot.write(folder / "photos")
    return Scored(shoot, poses, reconstruct(folder / "photos", folder / "result"))


HANDHELD = Shoot(
    hdri="city.exr",
    distance=5.0,
    elevation=14,
    aim=(3, -9, 1.5),
    stops=(2, 0, -2, -4, -7, -10),
    shake=0.8,
    phone=True,
    sun=900,
    passer_by=2,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("bracket")


@pytest.fixture(scope="module")
def bracket(folder):
    return scored(HANDHELD, folder)


def test_a_handheld_bracket_from_a_phone_gives_the_map_and_the_sun(bracket):
    assert bracket.psnr() > 30 and bracket.report["coverage"] > 0.85
    assert bracket.light(bracket.around(SUN, 6)) == pytest.approx(1, abs=0.15)
    assert bracket.report["clipped"] == 0 and not bracket.report["warnings"]


def test_it_is_as_bright_as_the_metered_photo_shows_it_and_has_no_tint(bracket):
    assert bracket.report["ball"]["exposed_as"] == "IMG_0001.jpg" and bracket.report["material"]["source"] == "backdrop"
    np.testing.assert_allclose(bracket.report["material"]["reflectance"], conductor(1.0), atol=0.06)
    np.testing.assert_allclose(bracket.gain, 1, atol=0.12)


def test_a_passer_by_leaves_no_ghost(bracket):
    assert bracket.psnr(bracket.around([6, 8, 0], 12)) > 26


def test_the_blind_spot_is_not_trusted(bracket):
    assert not bracket.trusted[bracket.around(-HANDHELD.pose(0)[:3, 3], 18)].any()


def test_up_and_every_camera_are_found(bracket):
    assert bracket.report["ball"]["up"] == "picture" and degrees(bracket.rotation[2, 2]) < 1.5
    assert [Path(name).stem for name, _ in bracket.result.cameras] == list(bracket.poses)
    assert bracket.camera_error < 0.15


def test_each_photo_gets_a_mask_which_is_exact_unless_it_shows_only_highlights(bracket, folder):
    assert {file.stem for file in folder.glob("result.capture/masks/*.png")} == set(bracket.poses)
    for stem, pose in list(bracket.poses.items())[:4]:
        mask, truth = np.array(Image.open(folder / f"result.capture/masks/{stem}.png")) / 255, HANDHELD.trace(pose)[1]
        assert np.abs(mask - truth).sum() / np.sqrt(4 * np.pi * truth.sum()) < 0.5  # pixels, around the outline


def test_the_result_renders_the_photograph_again(bracket, folder):
    cameras = json.loads((folder / "result/cameras.json").read_text())
    (folder / "one.json").write_text(json.dumps(cameras | {"frames": cameras["frames"][1:2]}))
    render(folder / "result", folder / "one.json", folder / "views")
    drawn = OpenEXR.File(str(folder / "views/IMG_0001.exr")).channels()["RGBA"].pixels
    light, coverage = HANDHELD.trace(bracket.poses["IMG_0001"])
    inside = cv2.erode(coverage, np.ones((7, 7))) == 1
    rim = inside & (cv2.erode(coverage, np.ones((21, 21))) < 1)
    assert np.abs(srgb(drawn[..., :3]) - srgb(light))[inside].mean() < 0.025
    assert np.median(drawn[rim, 1] / light[rim, 1]) == pytest.approx(1, abs=0.08)


def test_two_positions_fill_each_others_blind_spot_and_lose_their_photographer(tmp_path):
    shoot = Shoot(hdri="interior.exr", distance=5.0, elevation=10, positions=(0, 100), photographer=True, room=25)
    found = scored(replace(shoot, stops=(0, -3)), tmp_path)
    assert found.report["ball"]["positions"] == 2 and found.camera_error < 0.3
    assert found.report["coverage"] > 0.93 and found.psnr() > 29
    assert found.report["surroundings"]["distance"] == pytest.approx(25, rel=0.3)
    for azimuth in shoot.positions:
        eye = shoot.pose(azimuth)[:3, 3]
        assert found.psnr(found.around(eye, 12)) > 25 and found.trusted[found.around(-eye, 12)].mean() > 0.8


def test_a_locked_off_clip_loses_a_passer_by(tmp_path):
    shoot = Shoot(distance=5.0, stops=(0,) * 12, passer_by=0, noise=5)
    with av.open(str(tmp_path / "ball.mp4"), "w") as clip:
        stream = clip.add_stream("libx264", 25, {"crf": "12", "preset": "ultrafast"}, width=640, height=480)
        for pixels, _, _ in shoot.photographs():
            clip.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        clip.mux(stream.encode(None))
    poses = {f"frame_{index:06d}": shoot.pose(0) for index in range(12)}
    found = Scored(shoot, poses, reconstruct(tmp_path / "ball.mp4", tmp_path / "result"))
    assert found.report["frames"]["used"] >= 6 and found.report["ball"]["response"] == "assumed"
    assert found.psnr() > 22 and found.psnr(found.around([6, 8, 0], 12)) > 22  # a clip names no focal length


def test_one_linear_photo_that_the_frame_cuts_and_a_painted_mask(tmp_path):
    shoot, photo = Shoot(size=(420, 300), focal=800, distance=5.0, aim=(0, 1, 0), sun=300), tmp_path / "ball.exr"
    OpenEXR.File({}, {"RGB": np.ascontiguousarray(1e-3 * shoot.trace(shoot.pose(0))[0])}).write(str(photo))
    found = Scored(shoot, {"ball": shoot.pose(0)}, reconstruct(photo, tmp_path / "result"))
    assert found.report["ball"]["response"] == "linear" and found.report["clipped"] == 0
    np.testing.assert_allclose(found.gain, 1e3, rtol=0.15)
    assert found.light(found.around(SUN, 8)) == pytest.approx(1, abs=0.1)
    assert found.trusted[found.around([1, 0, 0], 10)].all() and not found.trusted[found.around([-1, 0, 0.5], 8)].any()

    file = tmp_path / "result.capture/masks/ball.png"
    cv2.imwrite(str(file), cv2.circle(cv2.imread(str(file), 0), (224, 150), 30, 0, -1))
    again = Scored(shoot, found.poses, reconstruct(photo, tmp_path / "result"))
    assert not again.trusted[again.around([1, 0, 0], 10)].any() and again.trusted[again.around(SUN, 10)].all()


def test_photos_of_different_places_are_refused(tmp_path):
    for name in ("city", "interior"):
        Shoot(hdri=f"{name}.exr", size=(400, 300), focal=500, distance=5.0).write(tmp_path / name)
        (tmp_path / name / "IMG_0000.jpg").rename(tmp_path / f"{name}.jpg")
    with pytest.raises(PanoLessError, match=r"city\.jpg and interior\.jpg do not reflect the same surroundings"):
        reconstruct(tmp_path, tmp_path / "out/result")


def test_the_paper_preset_is_refused(bracket, folder):
    with pytest.raises(PanoLessError, match="paper preset needs views from along an arc"):
        reconstruct(folder / "photos/IMG_0001.jpg", folder / "paper", Settings(preset="paper"))


def test_a_table_is_put_where_it_is_and_gives_the_up(tmp_path):
    found = scored(Shoot(hdri="interior.exr", table=4, elevation=20), tmp_path)
    assert found.report["ball"]["up"] == "ground" and degrees(found.rotation[2, 2]) < 1
    below = found.directions[..., 2] < -0.3
    assert found.psnr(below) > 33 and found.trusted[below].mean() > 0.3
