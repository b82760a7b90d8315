"""What a frame shows of its surroundings directly."""

import captures
import cv2
import numpy as np
import pytest
from analytic import srgb
from captures import changed, junk_under_the_mask, load_capture, mask_beside
from panoless.formats.camera import Camera
from PIL import Image

clean = captures.clean


def test_the_backdrop_is_the_undistorted_surroundings_away_from_the_object(clean, tmp_path):
    def before_a_wall(listed, frame, path, pixels):
        listed["k1"], size = 0.5, 320
        camera = Camera.from_angle(np.array(frame["transform_matrix"]), size, size, 0.6)
        grid = np.moveaxis(np.indices((size, size), np.float32)[::-1], 0, -1).reshape(-1, 1, 2) + 0.5
        ideal = cv2.undistortPoints(grid, camera.intrinsics, np.array([0.5, 0, 0, 0]), P=camera.intrinsics)
        wall = 255 * srgb(0.4 + 0.3 * np.sin(5 * camera.rays(ideal.reshape(size, size, 2))))
        wall[cv2.resize(pixels[..., 3], (size, size)) > 127] = 0
        cv2.imwrite(str(path), wall.round().astype(np.uint8)[..., ::-1])
        Image.fromarray(pixels[..., 3]).save(tmp_path / "masks" / path.name)

    frame = load_capture(changed(clean, tmp_path, before_a_wall)).frames[3]
    colour, clear = frame.backdrop.colour, frame.backdrop.clear
    assert colour.shape == (256, 256, 3) and colour.dtype == np.float32 and 0.3 < clear.mean() < 0.7
    assert np.abs(colour - 0.4 - 0.3 * np.sin(5 * frame.whole_camera.resized(256, 256).rays()))[clear].max() < 0.01
    assert not clear[0].any() and not clear[:, -1].any()  # which undistortion filled


def noise_under_alpha(listed, frame, path, pixels):
    pixels[pixels[..., 3] == 0, :3] = np.random.default_rng(0).integers(0, 255, ((pixels[..., 3] == 0).sum(), 3))
    Image.fromarray(pixels).save(path)


def mask_as_well(listed, frame, path, pixels):
    Image.fromarray(pixels[..., 3]).save(path.parent.with_name("masks") / path.name)


@pytest.mark.parametrize(
    "changes",
    [[noise_under_alpha], [noise_under_alpha, mask_as_well], [junk_under_the_mask, mask_beside("{}.png", lambda m: m)]],
)
def test_a_transparent_or_flat_background_is_no_backdrop(clean, tmp_path, changes):
    assert all(frame.backdrop is None for frame in load_capture(changed(clean, tmp_path, *changes)).frames)
