"""The way from any source to the trainer."""

import shutil
from unittest.mock import Mock

import captures
import pytest
from analytic import Scene
from panoless import pipeline
from panoless.footage import preparation
from panoless.footage.ball import search
from panoless.formats import extras, poses
from panoless.formats.errors import PanoLessError
from panoless.trainer import reconstruction
from panoless.trainer.settings import Settings

clean = captures.clean


@pytest.fixture
def clip(tmp_path):
    (tmp_path / "clip.mp4").write_bytes(b"")
    return tmp_path / "clip.mp4"


def test_a_capture_with_masks_goes_straight_to_the_trainer(clean, tmp_path, monkeypatch):
    monkeypatch.setattr(reconstruction, "reconstruct_listed", lambda *arguments: arguments)
    events, settings = [], Settings(up="+Y", colour_space="sRGB")
    given = pipeline.reconstruct(clean, tmp_path / "out", settings, events.append, box=(0, 0, 1, 1))
    assert (given[0], *given[2:4]) == (clean, tmp_path / "out", settings) and not any(tmp_path.iterdir())
    assert [event.text for event in events] == ["The box is not used, since the frames have masks."]


def test_a_pose_file_is_read_once_even_to_check_an_earlier_result_and_a_preview(clean, tmp_path, monkeypatch):
    monkeypatch.setattr(poses, "read_transforms", reading := Mock(wraps=poses.read_transforms))
    monkeypatch.setattr(reconstruction, "_run", lambda route, capture, *_: capture)
    (tmp_path / "out").mkdir()
    (tmp_path / "map.png").touch()
    assert len(pipeline.reconstruct(clean, tmp_path / "out", preview=tmp_path / "map.png").frames) == 8
    assert reading.call_count == 1


def test_mistakes_are_found_before_anything_is_written(clip, tmp_path):
    for options, cause in (
        ({"work": tmp_path / "out/work"}, "cannot be inside the result"),
        ({"work": tmp_path}, r"clip\.mp4 is inside the work folder"),
        ({"box": (120, 80, 900, 700)}, "not pixels"),
        ({"box": (0.8, 0.2, 0.3, 0.9)}, "left, top, right and bottom"),
    ):
        with pytest.raises(PanoLessError, match=cause):
            pipeline.reconstruct(clip, tmp_path / "out", **options)
    assert list(tmp_path.iterdir()) == [clip]


@pytest.mark.parametrize("module", ["av", "pycolmap", "transformers"])
def test_a_missing_extra_is_named_with_its_command(clip, tmp_path, monkeypatch, module):
    monkeypatch.setattr(extras, "find_spec", lambda name: name != module)
    with pytest.raises(PanoLessError, match=rf"needs {module};.*pip install .*\[footage\]"):
        pipeline.reconstruct(clip, tmp_path / "out")


def test_photos_with_masks_need_only_colmap(tmp_path, monkeypatch):
    shutil.copytree(Scene(views=6, size=16).write(tmp_path / "posed") / "images", tmp_path / "photos")
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(PanoLessError, match=r"needs pycolmap;.*\[colmap\]"):
        pipeline.reconstruct(tmp_path / "photos", tmp_path / "out")


def test_the_work_folder_is_held_until_the_trainer_ends(clip, tmp_path, monkeypatch):
    def start():
        return pipeline.reconstruct(clip, tmp_path / "out")

    with pytest.raises(PanoLessError, match=r"clip\.mp4 is truncated"):  # which must let go of it too
        start()
    monkeypatch.setattr(search, "find_detections", lambda *_: None)
    monkeypatch.setattr(preparation, "make_capture", lambda footage, space, work, device: [Mock(source=work.folder)])
    monkeypatch.setattr(reconstruction, "reconstruct_listed", lambda *arguments: start())
    with pytest.raises(PanoLessError, match=r"Another run is using .*out\.capture"):
        start()
    monkeypatch.setattr(reconstruction, "reconstruct_listed", lambda capture, *_: capture)
    assert start() == tmp_path / "out.capture"
