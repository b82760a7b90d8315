"""The work folder: what is reused, and what a second run, a kill or a full disk leave behind."""

import subprocess
import sys
from contextlib import contextmanager

import pytest
from panoless.footage.steps import claimed
from panoless.formats.errors import PanoLessError
from panoless.formats.events import Event, ignore

HALF_WAY = """
import sys
from pathlib import Path
from panoless.footage.steps import claimed

def fill(job):
    (job.folder / "half").write_text("")
    print("half way", flush=True)
    sys.stdin.read()

with claimed(Path(sys.argv[1]), lambda event: None) as work:
    work.step("frames", "first", "a", lambda job: (job.folder / "file").write_text("a"))
    work.step("masks", "second", "b", fill)
"""


def run(folder, first="a", second="b", listener=ignore):
    """The inputs of the steps that had to run."""
    ran = []

    def writing(text):
        def fill(job):
            (job.folder / "file").write_text(text)
            job.say(Event("warning", f"About {text}."))
            ran.append(text)

        return fill

    with claimed(folder, listener) as work:
        work.step("frames", "first", first, writing(first))
        work.step("masks", "second", second, writing(second))
    return ran


@contextmanager
def full_disk(after):
    """The system refuses to let any file grow beyond so many bytes."""
    resource = pytest.importorskip("resource")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (after, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def test_a_step_runs_again_only_if_its_inputs_or_earlier_ones_change(tmp_path):
    assert [run(tmp_path), run(tmp_path)] == [["a", "b"], []]
    assert [run(tmp_path, "a", "c"), run(tmp_path, "d", "c")] == [["c"], ["d", "c"]]
    (tmp_path / "second/file").unlink()
    assert run(tmp_path, "d", "c") == ["c"]


@pytest.mark.parametrize("is_painted", [False, True])
def test_a_first_releases_folder_is_redone_unless_it_was_painted(tmp_path, monkeypatch, is_painted):
    with monkeypatch.context() as patch:
        patch.setattr("panoless.footage.steps.REVISION", 1)
        run(tmp_path)
    if is_painted:
        (tmp_path / "second/file").write_text("painted")
    assert [run(tmp_path), run(tmp_path)] == [[] if is_painted else ["a", "b"], []]
    assert (tmp_path / "second/file").read_text() == ("painted" if is_painted else "b")


def test_a_reused_step_repeats_its_warnings(tmp_path):
    first, again = [], []
    assert run(tmp_path, listener=first.append) and not run(tmp_path, listener=again.append)
    assert again == first and Event("warning", "About b.") in again


def test_a_retouched_file_is_used_and_never_replaced(tmp_path):
    run(tmp_path)
    (tmp_path / "second/file").write_text("retouched")
    assert run(tmp_path) == []
    with pytest.raises(PanoLessError, match="file was changed"):
        run(tmp_path, second="c")
    assert (tmp_path / "second/file").read_text() == "retouched"


def test_the_users_own_folder_or_file_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("")
    for name, cause in ((".", "did not write"), ("notes.txt", "is a file"), ("notes.txt/work", "Cannot write")):
        with pytest.raises(PanoLessError, match=cause):
            run(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_second_run_is_refused_and_a_killed_one_is_carried_on(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-P", "-c", HALF_WAY, tmp_path], **pipes) as other:
        assert other.stdout.readline() == "half way\n"
        with pytest.raises(PanoLessError, match="Another run is using"):
            run(tmp_path)
        other.kill()
    assert list(tmp_path.rglob("half"))
    assert run(tmp_path) == ["b"] and not list(tmp_path.rglob("half"))


def test_a_write_that_fails_keeps_the_earlier_step_and_lets_a_rerun_work(tmp_path):
    run(tmp_path)
    with full_disk(after=1000), pytest.raises(PanoLessError, match=r"Cannot write .*second"):
        run(tmp_path, second=2000 * "c")
    assert run(tmp_path) == [] and not list(tmp_path.glob(".second*"))
    assert run(tmp_path, second=2000 * "c") == [2000 * "c"]
