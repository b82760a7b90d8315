"""`panoless frames`."""

import clips
import pytest
from clips import write_clip
from panoless.footage.export import write_frames
from panoless.formats.errors import PanoLessError
from panoless.formats.photos import read_photo
from PIL import ExifTags, Image


def test_frames_of_a_clip_are_saved_by_number(tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", clips.greys(12, 20), color_trc=clips.SRGB)
    write_frames(clip, tmp_path / "out", [11, 4])
    with pytest.raises(PanoLessError, match=r"clip\.mp4 has no frame 12"):
        write_frames(clip, tmp_path / "out", [3, 12])
    clip.write_bytes(clip.read_bytes()[:500])
    with pytest.raises(PanoLessError, match=r"clip\.mp4 is truncated"):
        write_frames(clip, tmp_path / "out")
    found = {path.name: read_photo(path).colour.mean() for path in tmp_path.glob("out/frame*")}
    assert found == pytest.approx({"frame_000004.png": 80, "frame_000011.png": 220}, abs=2)


def test_frames_of_an_hdr_clip_keep_their_light_and_where_it_clips(tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", clips.greys(12, 20), color_trc=clips.HLG)
    write_frames(clip, tmp_path / "light", [11])
    photo = read_photo(tmp_path / "light/frame_000011.exr")
    assert photo.colour.mean() == pytest.approx(1.8, abs=0.1) and photo.clip_level == pytest.approx(3.4, abs=0.1)
    write_frames(clip, tmp_path / "codes", [11], as_coded=True)
    assert read_photo(tmp_path / "codes/frame_000011.png").colour.mean() == pytest.approx(220, abs=2)


def test_the_first_of_some_photos_is_saved_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for number in (9, 10):
        Image.new("RGB", (30, number)).save(tmp_path / f"IMG_{number}.JPG", exif=exif)
    write_frames(tmp_path, tmp_path / "out")
    assert Image.open(tmp_path / "out/frame_000000.png").size == (9, 30)
