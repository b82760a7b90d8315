"""The way from any source to the trainer, and `panoless frames`."""

import av
import captures
import numpy as np
import pytest
from panoless import pipeline
from panoless.formats.errors import PanoLessError
from panoless.formats.photos import read_photo
from panoless.trainer.settings import Settings
from PIL import ExifTags, Image

clean = captures.clean

SRGB_CURVE, HLG_CURVE = 13, 18  # as ITU-T H.273 numbers them


def write_clip(path, curve):
    """Twelve grey frames, each 20 codes brighter than the last."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, {"crf": "0"}, width=48, height=32)
        stream.codec_context.color_trc = curve
        for number in range(12):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((32, 48, 3), 20 * number, np.uint8))))
        container.mux(stream.encode(None))
    return path


def test_a_capture_with_masks_goes_straight_to_the_trainer(clean, tmp_path):
    events, settings = [], Settings(up="+Y", colour_space="sRGB")
    training = pipeline.prepare(clean, tmp_path / "out", settings, events.append, (0, 0, 1, 1), None)
    assert (training.capture, training.settings) == (clean, settings) and not any(tmp_path.iterdir())
    assert [event.text for event in events] == ["The box is not used, since the frames have masks."]


def test_the_work_folder_cannot_be_inside_the_result(tmp_path):
    with pytest.raises(PanoLessError, match="cannot be inside the result"):
        pipeline.reconstruct(write_clip(tmp_path / "a.mp4", SRGB_CURVE), tmp_path / "out", work=tmp_path / "out/work")


def test_frames_of_a_clip_are_saved_by_number(tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", SRGB_CURVE)
    pipeline.write_frames(clip, tmp_path / "out", [11, 4])
    found = [read_photo(tmp_path / f"out/frame_{number:06d}.png").colour.mean() / 257 for number in (4, 11)]
    assert found == pytest.approx([80, 220], abs=2)
    with pytest.raises(PanoLessError, match=r"clip\.mp4 has no frame 12"):
        pipeline.write_frames(clip, tmp_path / "out", [12])
    clip.write_bytes(clip.read_bytes()[:500])
    with pytest.raises(PanoLessError, match=r"clip\.mp4 is truncated"):
        pipeline.write_frames(clip, tmp_path / "out")


def test_frames_of_an_hdr_clip_keep_their_light_and_where_it_clips(tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", HLG_CURVE)
    pipeline.write_frames(clip, tmp_path / "light", [11])
    photo = read_photo(tmp_path / "light/frame_000011.exr")
    assert photo.colour.mean() == pytest.approx(1.8, abs=0.1) and photo.clip_level == pytest.approx(3.4, abs=0.1)
    pipeline.write_frames(clip, tmp_path / "codes", [11], as_coded=True)
    assert read_photo(tmp_path / "codes/frame_000011.png").colour.mean() == pytest.approx(220, abs=2)


def test_the_first_of_some_photos_is_saved_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for number in (9, 10):
        Image.new("RGB", (30, number)).save(tmp_path / f"IMG_{number}.JPG", exif=exif)
    pipeline.write_frames(tmp_path, tmp_path / "out")
    assert Image.open(tmp_path / "out/frame_000000.png").size == (9, 30)
