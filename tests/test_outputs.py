"""No output costs the user a file, however it is spelled, and no finished work is thrown away."""

import json
import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import captures
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from panoless import cli, pipeline
from panoless.evaluation.hemisphere import Cut, cut_dataset
from panoless.footage.export import write_frames
from panoless.footage.steps import claimed
from panoless.formats.errors import PanoLessError
from panoless.formats.events import ignore
from panoless.formats.folders import ABANDONED, check_replaceable, filling, staged_folder
from panoless.formats.previews import check_preview, write_preview
from panoless.formats.result import read_report
from panoless.trainer import reconstruction
from panoless.trainer.render import render
from panoless.trainer.settings import Settings
from PIL import Image
from PIL.PngImagePlugin import PngInfo

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses links and user ids")

clean = captures.clean
NOBODY = 65534
GREY = np.full((4, 8, 3), 128, np.uint8)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@contextmanager
def refused(folder, cause):
    before = snapshot(folder)
    with pytest.raises(PanoLessError, match=cause):
        yield
    assert snapshot(folder) == before


def write(target, text="first", kind="result"):
    with staged_folder(target, kind) as folder:
        (folder / "map.exr").write_text(text)


def kept_by(raised):
    return Path(str(raised.value).partition(" is kept in ")[2])


def listing(capture, images, path):
    """A pose file at `path` for the capture's frames, which lists them in the folder `images`."""
    listed = json.loads((capture / "transforms.json").read_text())
    for frame in listed["frames"]:
        frame["file_path"] = str(images / Path(frame["file_path"]).name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(listed))
    return path


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(8):
        Image.fromarray(GREY + number).save(tmp_path / f"photos/{number}.png")
    return tmp_path / "photos"


@pytest.fixture
def commands(clean, result):
    return {
        "reconstruct": lambda output: pipeline.reconstruct(clean, output),
        "trainer": lambda output: reconstruction.reconstruct(clean, output),
        "frames": lambda output: write_frames(clean, output),
        "render": lambda output: render(result, result / "cameras.json", output),
        "partial": lambda output: cut_dataset(clean, output, Cut(angle=180)),
    }


@pytest.mark.parametrize("spelling", ["project/absent/..", "project/a/b/../..", "absent/../link", "inner/.."])
def test_no_spelling_of_the_users_folder_replaces_it(commands, tmp_path, spelling):
    (tmp_path / "project/shots").mkdir(parents=True)
    (tmp_path / "project/shots/notes.txt").write_text("mine")
    (tmp_path / "link").symlink_to("project")
    (tmp_path / "inner").symlink_to("project/shots")
    for run in commands.values():
        with refused(tmp_path, "was not written by PanoLess"):
            run(tmp_path / spelling)


@given(st.lists(st.sampled_from(["..", "absent", "mine", "empty", "link", "loop", "out", "notes"]), max_size=5))
def test_any_path_is_refused_or_written_at_no_cost(parts):
    with tempfile.TemporaryDirectory() as top:
        home = Path(top, *"abcde")  # deep enough that no path leaves the temporary folder
        (home / "mine/empty").mkdir(parents=True)
        (home / "notes").write_text("mine")
        (home / "link").symlink_to("mine/empty")
        (home / "loop").symlink_to("loop")
        before = snapshot(Path(top))
        try:
            write(home.joinpath(*parts))
        except PanoLessError:
            assert snapshot(Path(top)) == before
        else:
            assert (home.joinpath(*parts).resolve() / "map.exr").read_text() == "first"
            assert snapshot(Path(top)).items() >= before.items()


def test_a_link_that_is_turned_during_the_run_is_not_followed_again(tmp_path):
    (tmp_path / "link").symlink_to("first")
    with staged_folder(tmp_path / "link", "result") as folder:
        (folder / "map.exr").write_text("new")
        write(tmp_path / "second", "old")
        (tmp_path / "link").unlink()
        (tmp_path / "link").symlink_to("second")
    assert [(tmp_path / name / "map.exr").read_text() for name in ("first", "second")] == ["new", "old"]


def test_the_last_event_names_a_folder_that_exists(photos, tmp_path, capsys):
    assert cli.main(["frames", str(photos), "-o", str(tmp_path / "absent/../out"), "--progress", "json"]) == 0
    assert Path(json.loads(capsys.readouterr().out.splitlines()[-1])["text"]).samefile(tmp_path / "out")


def test_frames_never_replace_the_frames_that_they_come_from(photos, tmp_path):
    write_frames(photos, tmp_path / "set", range(8))
    (tmp_path / "links").mkdir()
    (tmp_path / "links/a.png").symlink_to(tmp_path / "set/frame_000003.png")
    write_frames(photos, tmp_path / "shoot/images", range(8))
    for source, output in (
        ("set", "set"),
        ("set/frame_000005.png", "set"),
        ("links", "set"),
        ("shoot", "shoot/images"),
    ):
        with refused(tmp_path, "is an input"):
            write_frames(tmp_path / source, tmp_path / output)


@pytest.mark.parametrize(
    ("kind", "run"),
    [
        ("result", pipeline.reconstruct),
        ("result", reconstruction.reconstruct),
        ("set of frames", write_frames),
        ("partial dataset", lambda source, output: cut_dataset(source, output, Cut(angle=180))),
    ],
)
def test_an_earlier_output_that_a_pose_file_lists_is_not_replaced(clean, tmp_path, kind, run):
    with staged_folder(tmp_path / "out", kind) as folder:
        shutil.copytree(clean / "images", folder, dirs_exist_ok=True)
    listing(clean, tmp_path / "out", tmp_path / "poses/transforms.json")
    with refused(tmp_path, "is an input"):
        run(tmp_path / "poses", tmp_path / "out")


def test_renders_do_not_replace_their_cameras(result, tmp_path):
    with staged_folder(tmp_path / "out", "set of renders") as folder:
        shutil.copy(result / "cameras.json", folder)
    with refused(tmp_path, "is an input"):
        render(result, tmp_path / "out/cameras.json", tmp_path / "out")


def test_a_work_folder_is_not_the_users_and_holds_no_listed_photo(clean, photos, tmp_path):
    with refused(tmp_path, "inside the work folder"):
        pipeline.reconstruct(photos, tmp_path / "out", work=photos / "absent/..")
    with claimed(tmp_path / "out.capture", ignore) as work:
        for path in (clean / "images").iterdir():
            Image.open(path).convert("RGB").save(work.folder / path.name)
    poses = listing(clean, tmp_path / "out.capture", tmp_path / "poses/transforms.json")
    with refused(tmp_path, "inside the work folder"):
        pipeline.reconstruct(poses, tmp_path / "out")


def test_edits_to_the_prepared_pose_file_stand(tmp_path):
    with claimed(tmp_path, ignore) as work:
        work.conclude("transforms.json", "first")
        path = tmp_path / "transforms.json"
        assert not work.conclude("transforms.json", "second") and path.read_text() == "second"
        path.write_text("edited")
        assert work.conclude("transforms.json", "second") and path.read_text() == "edited"
        with refused(tmp_path, "was changed after"):
            work.conclude("transforms.json", "third")


@pytest.mark.parametrize(
    ("preview", "cause"),
    [
        ("photos/3.png", "one of the inputs"),
        ("absent/../link.png", "one of the inputs"),
        ("photos/new.png", "for a photo"),
        ("holiday.png", "is not a preview"),
        ("notes.txt", "is not a preview"),
        ("photos", "is not a preview"),
        ("out/map.png", "in the way of the result"),
        ("out", "in the way of the result"),
        ("out.capture/masks/map.png", "in the way of the work folder"),
    ],
)
def test_a_preview_that_would_cost_something_is_refused_before_the_work(photos, tmp_path, preview, cause):
    (tmp_path / "link.png").symlink_to("photos/3.png")
    (tmp_path / "notes.txt").write_text("mine")
    Image.fromarray(GREY).save(tmp_path / "holiday.png")
    with refused(tmp_path, cause):
        pipeline.reconstruct(photos, tmp_path / "out", preview=tmp_path / preview)


def test_a_preview_does_not_replace_a_captures_files(clean, tmp_path):
    source = shutil.copytree(clean, tmp_path / "in")
    for preview in (source / "transforms.json", next((source / "images").iterdir())):
        with refused(tmp_path, "one of the inputs"):
            pipeline.reconstruct(source, tmp_path / "out", preview=preview)


def test_a_preview_replaces_only_an_untouched_preview(tmp_path):
    preview, neighbour = tmp_path / "map.png", tmp_path / "map.png.partial"
    neighbour.write_text("mine")
    preview.touch()
    for pixels in (GREY, GREY + 1):
        assert write_preview(check_preview(preview, tmp_path / "out", []), pixels)
        assert (np.array(Image.open(preview)) == pixels).all()
    assert sorted(tmp_path.iterdir()) == [preview, neighbour] and neighbour.read_text() == "mine"
    text = PngInfo()  # editors carry a file's text over
    text.add_text(*Image.open(preview).info.popitem())
    Image.fromarray(GREY * 0).save(preview, pnginfo=text)
    with refused(tmp_path, "is not a preview"):
        assert not write_preview(preview, GREY)
        check_preview(preview, tmp_path / "out", [])


def test_a_rerun_keeps_its_preview_and_its_result_though_a_file_is_added_meanwhile(capture, tmp_path):
    output, preview = tmp_path / "out", tmp_path / "map.png"
    pipeline.reconstruct(capture, output, Settings("draft"), preview=preview)

    def add_notes(event):
        if event.kind == "preview":
            (output / "notes.txt").write_text("mine")

    with pytest.raises(PanoLessError, match=r"notes\.txt was not written") as raised:
        pipeline.reconstruct(capture, output, Settings("draft", seed=1), add_notes, preview)
    assert [read_report(folder)["settings"]["seed"] for folder in (output, kept_by(raised))] == [0, 1]
    assert (output / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("blocked", ["out", ".out.partial-*"])
def test_work_whose_rename_is_blocked_is_kept_where_nothing_tidies(tmp_path, monkeypatch, blocked):
    def rename(path, target, real=Path.rename):
        if path.match(blocked):  # as on Windows, while a program has a file in it open
            raise PermissionError(13, "Access is denied")
        return real(path, target)

    write(tmp_path / "out")
    with monkeypatch.context() as patch, pytest.raises(PanoLessError, match="Access is denied") as raised:
        patch.setattr(Path, "rename", rename)
        write(tmp_path / "out", "second")
    kept = kept_by(raised)
    assert (tmp_path / "out/map.exr").read_text() == "first" and not kept.name.startswith(".")
    os.utime(kept, (0, kept.stat().st_mtime - 2 * ABANDONED))
    write(tmp_path / "out", "third")
    assert sorted(tmp_path.iterdir()) == [tmp_path / "out", kept] and (kept / "map.exr").read_text() == "second"


@pytest.fixture
def home():
    """A folder, and a user whom permissions bind, as they do not bind root."""
    is_root = os.geteuid() == 0
    if is_root:
        os.setresuid(NOBODY, NOBODY, 0)
    try:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder).resolve()
    finally:
        if is_root:
            os.setresuid(0, 0, 0)


def test_what_would_block_the_last_rename_is_refused_before_the_work(home):
    write(home / "closed/out")
    (home / "closed").chmod(0o555)
    write(home / "out")
    (home / "out/private").mkdir(0o000)
    for target, cause in (("closed/out", "Cannot write to"), ("out", "Permission denied"), ("x" * 250, "too long")):
        with refused(home, cause):
            check_replaceable(home / target, "result")


@pytest.mark.parametrize("while_writing", [False, True])
def test_work_whose_parent_is_closed_meanwhile_is_kept_above_it(home, while_writing):
    write(home / "closed/out")
    place = check_replaceable(home / "closed/out", "result")
    place.parent.chmod(0o755 if while_writing else 0o555)
    with pytest.raises(PanoLessError, match="Permission denied") as raised, filling(place, "result") as folder:
        (folder / "map.exr").write_text("second")
        place.parent.chmod(0o555)
    assert kept_by(raised).parent == home and (kept_by(raised) / "map.exr").read_text() == "second"
    assert (place / "map.exr").read_text() == "first"
