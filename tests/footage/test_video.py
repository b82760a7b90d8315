"""Clips as cameras write them: which frames are kept, which way up, and in what light."""

import subprocess
import sys
from fractions import Fraction

import av
import clips
import cv2
import numpy as np
import pytest
from analytic import srgb
from captures import reusing_folder
from clips import write_clip
from hypothesis import given, settings
from hypothesis import strategies as st
from panoless.footage import video
from panoless.footage.video_colour import to_photo
from panoless.formats.errors import PanoLessError

ONE, UNIT = 1 << 16, 1 << 30  # in a display matrix, which takes a stored (x, y) to (a x + c y, b x + d y)
LUMA = {clips.BT709: (0.2126, 0.0722), clips.BT601: (0.299, 0.114), clips.BT2020: (0.2627, 0.0593)}  # red's, blue's
TO_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])  # ITU-R BT.2087


def first_photo(clip, colour_space=None):
    (still,) = video.numbered_frames(clip, [0])
    return to_photo(still.frame, still.pixel_aspect, colour_space)


@pytest.mark.parametrize(
    "a, b, c, d",
    [(1, 0, 0, 1), (0, 1, -1, 0), (-1, 0, 0, -1), (0, -1, 1, 0), (-1, 0, 0, 1), (1, 0, 0, -1), (0, 1, 1, 0)],
)
def test_a_clip_is_turned_and_mirrored_as_its_display_matrix_says(tmp_path, a, b, c, d):
    stored, (x, y) = np.zeros((96, 128, 3), np.uint8), (40, -20)  # a spot, from the middle
    stored[48 + y - 4 : 48 + y + 4, 64 + x - 4 : 64 + x + 4] = 255
    matrix = [a * ONE, b * ONE, 0, c * ONE, d * ONE, 0, 0, 0, UNIT]
    shown = first_photo(write_clip(tmp_path / "a.mov", [stored], matrix=matrix)).colour[..., 1]
    assert shown.shape == ((128, 96) if b else (96, 128))
    spot = np.argwhere(shown > 127).mean(0) + 0.5 - np.divide(shown.shape, 2)
    assert spot[::-1] == pytest.approx([a * x + c * y, b * x + d * y], abs=0.1)


def test_wide_pixels_are_made_square_and_large_frames_shrunk(tmp_path):
    clip = write_clip(tmp_path / "a.mp4", clips.greys(1, 0, (160, 1920)), sample_aspect_ratio=Fraction(4, 3))
    assert first_photo(clip).colour.shape == (120, 1920, 3)


def bt709(light):
    return 1.099 * light**0.45 - 0.099


def hlg(light):
    scene = 0.26496 * light  # white paper's share of the peak
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), 0.17883277 * np.log(abs(12 * scene - 0.28466892)) + 0.55991073)


def pq(light):
    power = (203 * light / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def flat_frame(signal, matrix, levels, bits):
    """Of one R'G'B', in Y'CbCr by the standards' own formulas."""
    red, blue = LUMA[matrix]
    luma = signal @ [red, 1 - red - blue, blue]
    values = np.array([luma, (signal[2] - luma) / (2 - 2 * blue), (signal[0] - luma) / (2 - 2 * red)])
    codes = values * [219, 224, 224] + [16, 128, 128] if levels == clips.LIMITED else values * 255 + [0, 128, 128]
    frame = av.VideoFrame(128, 96, "yuv420p" if bits == 8 else "yuv420p10le")
    for plane, code in zip(frame.planes, np.round(codes * 2 ** (bits - 8)), strict=True):
        plane.update(np.full(plane.buffer_size, code, np.uint8 if bits == 8 else "<u2").tobytes()[: plane.buffer_size])
    return frame


@pytest.mark.parametrize(
    "curve, tag, matrix, levels, bits, peak",
    [
        (srgb, clips.SRGB, clips.BT601, clips.FULL, 8, 0.7),
        (bt709, clips.BT709, clips.BT709, clips.LIMITED, 8, 0.7),
        (bt709, clips.BT709, clips.BT709, clips.LIMITED, 10, 0.7),
        (hlg, clips.HLG, clips.BT2020, clips.LIMITED, 10, 3),
        (pq, clips.PQ, clips.BT2020, clips.LIMITED, 10, 20),
    ],
)
def test_the_scenes_light_comes_back_through_each_curve_and_matrix(tmp_path, curve, tag, matrix, levels, bits, peak):
    light, is_wide = peak * np.array([1, 0.4, 0.15]), matrix == clips.BT2020
    frame = flat_frame(curve(TO_2020 @ light if is_wide else light), matrix, levels, bits)
    tags = {"color_trc": tag, "colorspace": matrix, "color_range": levels, "color_primaries": matrix if is_wide else 1}
    frame.colorspace, frame.color_range = matrix, levels
    photo = first_photo(write_clip(tmp_path / "a.mp4", [frame], pixels=frame.format.name, **tags))
    if is_wide:
        assert photo.colour[9, 9] == pytest.approx(light, rel=0.02) and peak < photo.clip_level < np.inf
    else:
        assert photo.colour.itemsize == (1 if bits == 8 else 2)
        assert photo.colour[9, 9] / np.iinfo(photo.colour.dtype).max == pytest.approx(srgb(light), abs=0.006)


WITHOUT_MATPLOTLIB = """
import sys
import numpy as np
from panoless.footage.video_colour import _decoding_table

class Absent:
    def find_spec(self, name, *_):
        if name == "matplotlib":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent())
before = np.get_printoptions()
_decoding_table(13, np.dtype("u1"))
assert "colour" not in sys.modules
_decoding_table(1, np.dtype("u1"))
assert "colour" in sys.modules and "matplotlib" not in sys.modules and np.get_printoptions() == before
"""


def test_the_library_of_curves_is_loaded_only_if_needed_and_leaves_no_trace():
    run = subprocess.run([sys.executable, "-P", "-c", WITHOUT_MATPLOTLIB], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")


def test_a_named_colour_space_overrides_the_tags(tmp_path):
    grey = flat_frame(np.full(3, 420 / 1023), clips.BT709, clips.LIMITED, 10)  # 18 %, as Sony's S-Log3 codes it
    clip = write_clip(tmp_path / "a.mp4", [grey], pixels="yuv420p10le", color_trc=clips.BT709)
    assert first_photo(clip, "S-Log3 S-Gamut3").colour[9, 9] == pytest.approx([0.18] * 3, rel=0.02)


def test_the_sharpest_frame_of_each_stretch_is_kept(tmp_path):
    sharp = [2, 6, 17, 19, 27, 35, 36, 46]
    pictures = [one if n in sharp else cv2.blur(one, (3, 1)) for n, one in enumerate(clips.speckles(48))]
    clip = write_clip(tmp_path / "a.mp4", pictures, clips.REORDERED)
    assert [still.index for still in video.sharpest_frames(clip, kept=8)] == sharp


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".mts", ".avi"])
def test_frames_are_numbered_as_shown_and_spread_evenly(tmp_path, suffix):
    clip = write_clip(tmp_path / f"take 1: café{suffix}", clips.greys(80, 3), clips.REORDERED)
    spread, chosen = list(video.sharpest_frames(clip, kept=4)), list(video.numbered_frames(clip, [79, 23, 24, 80, 50]))
    assert [still.index // 20 for still in spread] == [0, 1, 2, 3]
    assert [still.index for still in chosen] == [23, 24, 50, 79]
    for still in spread + chosen:
        assert to_photo(still.frame).colour.mean() == pytest.approx(3 * still.index, abs=1.4)


@pytest.mark.parametrize("limit, value, cause", [("MAX_FRAMES", 7, "more than 7 frames"), ("MAX_SIDE", 99, "128 x 96")])
def test_a_clip_beyond_the_limits_is_refused(tmp_path, monkeypatch, limit, value, cause):
    monkeypatch.setattr(video, limit, value)
    with pytest.raises(PanoLessError, match=cause):
        next(video.sharpest_frames(write_clip(tmp_path / "a.mp4", clips.greys(8, 1))))


def test_too_few_frames_or_only_sound_are_refused(tmp_path):
    with pytest.raises(PanoLessError, match=r"a\.mp4 has only 3 frames"):
        next(video.sharpest_frames(write_clip(tmp_path / "a.mp4", clips.greys(3, 1))))
    with av.open(str(tmp_path / "b.mp4"), "w") as container:
        stream, silence = container.add_stream("aac", 8000), np.zeros((1, 4096), np.float32)
        frame = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
        frame.sample_rate = 8000
        container.mux(stream.encode(frame) + stream.encode(None))
    with pytest.raises(PanoLessError, match=r"b\.mp4 holds no video"):
        next(video.sharpest_frames(tmp_path / "b.mp4"))


@pytest.fixture(scope="module", params=[".mp4", ".mkv", ".mts", ".avi"])
def whole(request, tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("whole") / f"clip{request.param}", clips.speckles(14), clips.REORDERED)


@settings(reusing_folder, max_examples=25)
@given(st.integers(0, 2**32), st.sampled_from(["scatter", "head", "tail", "zero", "cut"]))
def test_a_damaged_clip_is_read_or_refused_by_name(whole, tmp_path, seed, harm):
    rng, data = np.random.default_rng(seed), np.fromfile(whole, np.uint8)
    start = rng.integers(len(data))
    if harm == "cut":
        data = data[:start]
    elif harm == "zero":
        data[start : start + 400] = 0
    else:
        part = {"scatter": data, "head": data[:700], "tail": data[-900:]}[harm]  # where containers keep their tables
        part[rng.integers(len(part), size=6)] = rng.integers(256, size=6)
    data.tofile(clip := tmp_path / whole.name)
    try:
        photos = [to_photo(still.frame, still.pixel_aspect) for still in video.sharpest_frames(clip)]
    except PanoLessError as error:
        assert clip.name in str(error) and "\n" not in str(error)
    else:
        assert all(photo.colour.shape[2] == 3 for photo in photos)


def test_half_of_a_clip_is_refused_rather_than_taken_for_all(tmp_path):
    clip = write_clip(tmp_path / "clip.mkv", clips.speckles(24))
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    with pytest.raises(PanoLessError, match=r"clip\.mkv is truncated"):
        list(video.sharpest_frames(clip))
