"""What a folder is taken for, and the frames that are made of it."""

import clips
import numpy as np
import pytest
from analytic import Scene
from captures import decoded
from panoless.footage import frames, sources
from panoless.footage.sources import find_footage, has_masks, read_listing
from panoless.footage.steps import Job
from panoless.formats.errors import PanoLessError
from panoless.formats.events import ignore
from panoless.formats.photos import read_photo
from PIL import ExifTags, Image

SIX = [f"IMG_{number}.JPG" for number in range(7, 13)]


def save(folder, names, size=(100, 96), **options):
    folder.mkdir(exist_ok=True)
    for name in names:
        Image.new("RGB", size, (128, 128, 128)).save(folder / name, **options)
    return [folder / name for name in names]


def copied(photos, folder, colour_space=None):
    folder.mkdir()
    frames.copy_photos(photos, colour_space, Job(folder, lambda share: None, ignore))
    return frames.read_views(folder)


def test_photos_are_taken_in_a_file_browsers_order_without_its_litter(tmp_path):
    photos = save(tmp_path, SIX)
    for name in ("._IMG_7.JPG", "IMG_7.AAE", "IMG_7.HEIC", "Thumbs.db"):
        (tmp_path / name).write_bytes(b"\0")
    assert find_footage(tmp_path) == sources.Footage(tmp_path, photos=photos)


def test_the_photos_own_masks_are_used_unless_there_is_a_box(tmp_path):
    save(tmp_path / "images", SIX)
    masks = save(tmp_path / "masks", [f"{name}.png" for name in SIX])
    assert find_footage(tmp_path).masks == masks and not find_footage(tmp_path, (0, 0, 1, 1)).masks


def test_posed_frames_are_footage_only_while_they_lack_masks(tmp_path):
    scene = Scene(views=6, size=16, backdrop="world")
    assert has_masks(read_listing(scene.write(tmp_path)))
    (tmp_path / "masks").rename(tmp_path / "elsewhere")
    listed = read_listing(tmp_path)
    assert not has_masks(listed)
    poses = find_footage(tmp_path, listed=listed).poses
    np.testing.assert_allclose([entry.to_world for entry in poses], scene.poses(), atol=1e-9)


def test_too_many_photos_are_thinned_evenly_and_keep_every_bracket(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MOST_PHOTOS", 21)
    save(tmp_path, [f"{number}.jpg" for number in range(61)], (8, 8))
    events = []
    kept = np.array([int(path.stem) for path in find_footage(tmp_path, listener=events.append).photos])
    assert ((kept + 2) // 3).tolist() == list(range(21)) and set(kept[1:] % 3) == {0, 1, 2}
    assert [event.text for event in events] == ["Using 21 of the 61 frames, evenly spread."]


@pytest.mark.parametrize(
    "names, cause",
    [([], "holds no photos"), (["a.HEIC"], r"a\.HEIC is in a format that is not read")],
)
def test_a_folder_that_cannot_serve_is_refused_with_the_cause(tmp_path, names, cause):
    save(tmp_path, names, format="JPEG")
    with pytest.raises(PanoLessError, match=cause):
        find_footage(tmp_path)


def test_photos_are_copied_as_they_are_and_never_over_one_another(tmp_path):
    photos = save(tmp_path, ["a.JPG", "A.png", "b.jpg"])
    views = copied(photos, tmp_path / "out")
    assert [view.path.read_bytes() for view in views] == [photo.read_bytes() for photo in photos]
    assert len({view.mask_name.lower() for view in views}) == 3


def test_a_truncated_or_tiny_photo_is_refused_by_name(tmp_path):
    (cut,), tiny = save(tmp_path, ["cut.jpg"]), save(tmp_path, ["tiny.jpg"], (200, 40))
    cut.write_bytes(cut.read_bytes()[:-100])
    for photos, cause in (([cut], r"cut\.jpg is truncated"), (tiny, r"tiny\.jpg is 200 x 40")):
        with pytest.raises(PanoLessError, match=cause):
            copied(photos, tmp_path / photos[0].stem)


@pytest.mark.parametrize("colour_space, grey", [("sRGB", 0.216), ("S-Log3 S-Gamut3", 0.425)])
def test_converted_brackets_keep_their_exposures(tmp_path, colour_space, grey):
    photos, exif = [], Image.Exif()
    for name, time in (("long.jpg", 1 / 50), ("short.jpg", 1 / 400)):
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.ExposureTime: time}
        photos += save(tmp_path, [name], exif=exif)
    long, short = (read_photo(view.path) for view in copied(photos, tmp_path / "out", colour_space))
    light = [decoded(one.colour) if one.colour.dtype == np.uint8 else one.colour for one in (long, short)]
    gain = (long.exposure or 1) / (short.exposure or 1)
    assert [light[0].mean(), gain * light[1].mean()] == pytest.approx([grey, 8 * grey], rel=0.02)


def test_a_clips_frames_are_named_by_their_numbers(tmp_path):
    clip = clips.write_clip(tmp_path / "a.mp4", clips.greys(7, 30))
    frames.extract_frames(clip, None, Job(tmp_path, lambda share: None, ignore))
    found = {view.path.stem: read_photo(view.path).colour.mean() for view in frames.read_views(tmp_path)}
    assert found == pytest.approx({f"frame_{number:06d}": 30 * number for number in range(7)}, abs=2)
