"""Kills, full disks, read-only inputs and rival runs, in real processes."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from panoless.formats.errors import PanoLessError
from panoless.formats.folders import ABANDONED, check_replaceable, file_digest, staged_folder
from panoless.formats.locks import locked

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses signals and resource limits")

WRITER = """
import os, sys
from pathlib import Path
from panoless.formats.folders import staged_folder

target, text, repeats, survived = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4])

def die(event, arguments):
    global survived
    if event in ("os.rename", "os.remove", "os.rmdir"):
        survived -= 1
        if survived == -1:
            os.kill(os.getpid(), 9)

sys.addaudithook(die)
for _ in range(repeats):
    with staged_folder(target, "result") as folder:
        for name in "ab":
            (folder / name).write_text(text)
"""


def writer(target, text, repeats=1, survived=-1):
    """A process that publishes `target`, and is killed after so many changes to the file system."""
    return subprocess.Popen([sys.executable, "-c", WRITER, target, text, str(repeats), str(survived)])


def write(target, text):
    with staged_folder(target, "result") as folder:
        for name in "ab":
            (folder / name).write_text(text)


def content(target):
    return "+".join((target / name).read_text() for name in "ab")


def digests(folder):
    return {path: file_digest(path) for path in folder.rglob("*") if path.is_file()}


def test_a_kill_at_any_step_of_publishing_leaves_one_whole_output(tmp_path):
    outcomes = []
    for survived in range(20):
        target = tmp_path / f"{survived}/out [1]"
        write(target, "old")
        if (status := writer(target, "new", survived=survived).wait()) == 0:
            break
        assert status == -signal.SIGKILL
        check_replaceable(target, "result")  # as the next run does first
        outcomes.append(content(target))
        for scratch in target.parent.glob(".*partial*"):
            os.utime(scratch, (0, time.time() - 2 * ABANDONED))
        write(target, "again")
        assert content(target) == "again+again" and list(target.parent.iterdir()) == [target]
    assert status == 0 and outcomes[:3] == ["old+old"] * 3 and set(outcomes[3:]) == {"new+new"}


def test_rival_runs_all_succeed_and_one_wins_whole(tmp_path):
    rivals = [writer(tmp_path / "out", name, repeats=60) for name in ("one", "two")]
    assert [rival.wait() for rival in rivals] == [0, 0]
    assert content(tmp_path / "out") in ("one+one", "two+two")


def test_a_full_disk_costs_nothing_and_a_read_only_capture_works(capture, result, tmp_path):
    import resource

    source, output = shutil.copytree(capture, tmp_path / "in"), shutil.copytree(result, tmp_path / "out")
    for path in (source, *source.rglob("*")):
        path.chmod(0o555)
    before, touched = digests(tmp_path), source.stat().st_mtime_ns
    command = [
        sys.executable,
        "-m",
        "panoless",
        "reconstruct",
        source,
        "-o",
        output,
        "--preset=draft",
        "--progress=none",
    ]

    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    run = subprocess.run(command, preexec_fn=fill_up, capture_output=True, text=True)
    assert (
        run.returncode == 1 and run.stderr.startswith(f"Error: Cannot write {output}") and run.stderr.count("\n") == 1
    )
    assert digests(tmp_path) == before and sorted(tmp_path.iterdir()) == [source, output]
    subprocess.run(command, check=True)
    changed = {path for path, digest in digests(tmp_path).items() if before.get(path) != digest}
    assert changed and all(Path(path).parent == output for path in changed) and source.stat().st_mtime_ns == touched


HOLDER = """
import sys, time
from pathlib import Path
from panoless.formats.locks import locked

with locked(Path(sys.argv[1])):
    print(flush=True)
    time.sleep(100)
"""


def test_a_lock_keeps_others_out_until_its_holder_is_killed(tmp_path):
    lock = tmp_path / "new/.lock"
    with subprocess.Popen([sys.executable, "-c", HOLDER, lock], stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(PanoLessError, match="taken"), locked(lock, "taken"):
            pass
        killed = threading.Event()
        threading.Timer(0.6, lambda: (killed.set(), holder.kill())).start()
        with locked(lock):
            assert killed.is_set()
    assert [path.stat().st_size for path in lock.parent.iterdir()] == [0]
