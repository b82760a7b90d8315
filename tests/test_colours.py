"""Profiles, named colour spaces and kinds of alpha. The curves and matrices here are the published ones."""

import io
import struct

import captures
import cv2
import numpy as np
import pytest
import tifffile
from analytic import srgb, write_exr
from captures import assert_alike, changed, decoded, load_capture, write_sixteen_bits
from panoless.formats.errors import PanoLessError
from panoless.formats.photos import read_photo
from panoless.formats.spaces import to_linear
from PIL import ExifTags, Image, ImageCms

clean = captures.clean

# From linear Rec.709.
TO_P3 = np.array([[0.822462, 0.177538, 0], [0.033194, 0.966806, 0], [0.017083, 0.072397, 0.910520]])
TO_AP1 = np.array([[0.613097, 0.339523, 0.047379], [0.070194, 0.916354, 0.013452], [0.020616, 0.109570, 0.869815]])
P3_PRIMARIES = [[0.51512, 0.24120, -0.00105], [0.29198, 0.69225, 0.04189], [0.15710, 0.06657, 0.78407]]  # XYZ, D50
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def fixed_point(values):
    return (65536 * np.array(values)).round().astype(">i4").tobytes()


SRGB_CURVE = b"para" + bytes(4) + b"\0\3\0\0" + fixed_point([2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045])


def p3_profile(curve=SRGB_CURVE):
    tags = {f"{name}XYZ": b"XYZ " + bytes(4) + fixed_point(xyz) for name, xyz in zip("rgb", P3_PRIMARIES, strict=True)}
    tags |= {f"{name}TRC": curve for name in "rgb" if curve}
    table, body = struct.pack(">I", len(tags)), b""
    for name, content in tags.items():
        table += struct.pack(">4sII", name.encode(), 132 + 12 * len(tags) + len(body), len(content))
        body += content
    return struct.pack(">I", 128 + len(table + body)) + SRGB_PROFILE[4:128] + table + body


def acescct(linear):
    return np.where(linear <= 2**-7, 10.5402377 * linear + 0.0729055, (np.log2(linear.clip(1e-9)) + 9.72) / 17.52)


@pytest.mark.parametrize(
    ("curve", "encode"),
    [
        (SRGB_CURVE, srgb),
        (b"para" + bytes(8) + fixed_point([1.8]), lambda linear: linear ** (1 / 1.8)),
        (b"curv" + struct.pack(">IIHH", 0, 1, 563, 0), lambda linear: linear ** (256 / 563)),
        (b"curv" + bytes(8), lambda linear: linear),
        (b"curv" + struct.pack(">II256H", 0, 256, *np.uint16(65535 * decoded(np.arange(256)))), srgb),
    ],
    ids=["display-p3", "parametric-gamma", "gamma", "linear", "table"],
)
def test_an_embedded_profile_is_honoured_in_16_bits(clean, tmp_path, curve, encode):
    def change(listed, frame, path, pixels):
        codes = 65535 * np.dstack([encode(decoded(pixels[..., :3]) @ TO_P3.T), pixels[..., 3] / 255])
        path.unlink()
        tifffile.imwrite(path.with_suffix(".tif"), codes.round().astype(np.uint16), iccprofile=p3_profile(curve))

    assert_alike(changed(clean, tmp_path, change), clean)


def test_a_phones_jpeg_agrees_with_littlecms_and_keeps_its_ceiling(tmp_path):
    pixels = cv2.resize(np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8), (48, 48))
    Image.fromarray(pixels).save(tmp_path / "p3.jpg", icc_profile=p3_profile())
    theirs = ImageCms.profileToProfile(Image.open(tmp_path / "p3.jpg"), *map(io.BytesIO, (p3_profile(), SRGB_PROFILE)))
    colour = read_photo(tmp_path / "p3.jpg").colour
    assert colour.dtype == np.uint16 and np.abs(colour / 257 - np.array(theirs)).max() < 1.5


def test_an_srgb_profile_changes_nothing_and_an_unusable_one_can_be_overridden(tmp_path):
    pixels, path = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8), tmp_path / "a.png"
    Image.fromarray(pixels).save(path, icc_profile=SRGB_PROFILE)
    assert (read_photo(path).colour == pixels).all()
    Image.fromarray(pixels).save(path, icc_profile=p3_profile(curve=None))
    with pytest.raises(PanoLessError, match=r"a\.png has a colour profile.*--colour-space"):
        read_photo(path)
    assert (read_photo(path, "sRGB").colour == pixels).all()


@pytest.mark.parametrize("mode", ["L", "LA", "I;16"])
def test_grey_frames_have_three_equal_channels(tmp_path, mode):
    grey = np.arange(256, dtype=np.uint8).reshape(16, 16)
    image = Image.fromarray(grey * np.uint16(257)) if mode == "I;16" else Image.fromarray(grey).convert(mode)
    image.save(tmp_path / "grey.png")
    colour = read_photo(tmp_path / "grey.png").colour
    assert colour.shape == (16, 16, 3) and (colour // (257 if mode == "I;16" else 1) == grey[..., None]).all()


def in_codes(pixels):
    return np.dstack([pixels[..., :3] * (pixels[..., 3:] / 255), pixels[..., 3]]).round().astype(np.uint8)


def in_light(pixels):
    colour = 255 * srgb(decoded(pixels[..., :3]) * pixels[..., 3:] / 255)
    return np.dstack([colour, pixels[..., 3]]).round().astype(np.uint8)


@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        (".png", lambda path, pixels: Image.fromarray(in_codes(pixels)).save(path)),
        (".png", lambda path, pixels: Image.fromarray(in_light(pixels)).save(path)),
        (".tif", lambda path, pixels: tifffile.imwrite(path, in_codes(pixels), extrasamples=["assocalpha"])),
        (".tif", lambda path, pixels: tifffile.imwrite(path, pixels, extrasamples=["unassalpha"])),
        (".tif", lambda path, pixels: tifffile.imwrite(path, pixels * np.uint16(257), extrasamples=["unassalpha"])),
    ],
)
def test_the_outline_has_its_own_colour_with_any_kind_of_alpha(clean, tmp_path, suffix, save):
    for image in (clean / "images").iterdir():
        pixels = np.array(Image.open(image))
        save(tmp_path / f"saved{suffix}", pixels)
        colour = read_photo(tmp_path / f"saved{suffix}").colour
        assert np.abs(255.0 * colour / np.iinfo(colour.dtype).max - pixels[..., :3]).max() <= 5


@pytest.mark.parametrize("brightness", [1, 0.3, 0.1])
def test_straight_colour_is_left_alone_however_dark(clean, tmp_path, brightness):
    for image in (clean / "images").iterdir():
        pixels = np.uint8(np.array(Image.open(image)) * [brightness, brightness, brightness, 1])
        Image.fromarray(pixels).save(tmp_path / "dark.png")
        assert (read_photo(tmp_path / "dark.png").colour == pixels[..., :3]).all()


def coded(encode):
    def change(listed, frame, path, pixels):
        write_sixteen_bits(path, np.dstack([encode(decoded(pixels[..., :3])), pixels[..., 3] / 255]))

    return change


def aces_exr(listed, frame, path, pixels):
    alpha = pixels[..., 3:] / 255
    write_exr(path.with_suffix(".exr"), np.dstack([decoded(pixels[..., :3]) @ TO_AP1.T * alpha, alpha]))
    path.unlink()


@pytest.mark.parametrize(
    ("name", "change", "ceiling"),
    [
        ("acescg", aces_exr, np.inf),
        ("ACEScct", coded(lambda linear: acescct(linear @ TO_AP1.T)), 2 ** (17.52 * 250 / 255 - 9.72)),
        ("Display P3 - Display", coded(lambda linear: srgb(linear @ TO_P3.T)), 0.956),
    ],
)
def test_a_named_space_reads_like_the_clean_capture_and_clips_at_its_top_code(clean, tmp_path, name, change, ceiling):
    capture = load_capture(changed(clean, tmp_path, change), name)
    assert_alike(capture, clean)
    assert [frame.ceiling for frame in capture.frames] == pytest.approx([ceiling] * 8, rel=1e-3)


def test_a_log_sensor_that_fills_up_below_the_top_code_is_clipped_there(tmp_path):
    sun = 500 * np.exp(-np.square(np.indices((96, 96)) - 48).sum(0) / 500)[..., None] * [1, 1, 1]
    for full, expected in ((30, (22, 30)), (np.inf, (170, 180))):
        noise = np.random.default_rng(0).normal(0, 0.001, sun.shape)
        codes = acescct(np.minimum(sun * (1 if full < np.inf else 0.2), full)) + noise
        write_sixteen_bits(tmp_path / "log.png", np.dstack([codes, np.ones((96, 96))]))
        assert expected[0] < read_photo(tmp_path / "log.png", "ACEScct").clip_level < expected[1]


def test_log_brackets_keep_their_gain_and_a_pose_file_may_state_the_clip_level(clean, tmp_path):
    def bracketed(listed, frame, path, pixels):
        exif = Image.Exif()
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.ExposureTime: 0.25 if path.stem.endswith("0") else 1.0}
        Image.fromarray(pixels).save(path, exif=exif)

    frames = load_capture(changed(clean, tmp_path / "log", bracketed), "ACEScct").frames
    assert [frame.gain for frame in frames] == [0.25] + 7 * [1]
    stated = changed(clean, tmp_path / "exr", lambda listed, *_: listed.update(clip_level=12), aces_exr)
    assert {frame.thinned(2).ceiling for frame in load_capture(stated).frames} == {12}


def test_an_unknown_name_lists_close_ones_and_the_users_config_comes_first(tmp_path, monkeypatch):
    with pytest.raises(PanoLessError, match=r"closest are 'S-Log3 S-Gamut3'"):
        to_linear(np.ones(3), "slog3")
    monkeypatch.setenv("OCIO", str(tmp_path / "config.ocio"))
    with pytest.raises(PanoLessError, match=r"config\.ocio"):
        to_linear(np.ones(3), "ACEScg")
    (tmp_path / "config.ocio").write_text(
        "ocio_profile_version: 2\nroles: {default: AP0, aces_interchange: AP0}\ncolorspaces:\n"
        "  - !<ColorSpace> {name: AP0}\n"
        "  - !<ColorSpace> {name: ACEScg, to_scene_reference: !<ExponentTransform> {value: 2}}\n"
    )
    assert to_linear(np.full((2, 3), 0.5), "ACEScg") == pytest.approx(np.full((2, 3), 0.25), abs=1e-3)
    assert to_linear(acescct(np.full(3, 0.18)), "ACEScct") == pytest.approx([0.18] * 3, abs=1e-3)
