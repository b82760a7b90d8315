import pytest
from panoless.formats.errors import PanoLessError
from panoless.formats.folders import staged_folder


def write(target, text, kind="result", meanwhile=lambda: None):
    with staged_folder(target, kind) as folder:
        (folder / "map.exr").write_text(text)
        meanwhile()


def fail(error):
    def raiser():
        raise error

    return raiser


def test_an_earlier_output_is_replaced(tmp_path):
    write(tmp_path / "new/out", "first")
    (tmp_path / "new/out/.DS_Store").write_text("litter")
    write(tmp_path / "new/out", "second")
    assert (tmp_path / "new/out/map.exr").read_text() == "second"
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["out"]


@pytest.mark.parametrize(
    ("error", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError(28, "full"), PanoLessError)]
)
def test_a_failure_leaves_the_earlier_output_whole(tmp_path, error, raised):
    write(tmp_path / "out", "first")
    with pytest.raises(raised):
        write(tmp_path / "out", "second", meanwhile=fail(error))
    assert (tmp_path / "out/map.exr").read_text() == "first"
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize("name", ["notes.txt", "map.exr"])
@pytest.mark.parametrize("during", [False, True])
def test_the_users_files_and_edits_are_never_replaced(tmp_path, name, during):
    def edit():
        (tmp_path / "out" / name).write_text("mine")

    write(tmp_path / "out", "first")
    if not during:
        edit()
    with pytest.raises(PanoLessError, match=name):
        write(tmp_path / "out", "second", meanwhile=edit)
    assert (tmp_path / "out" / name).read_text() == "mine"


def test_one_kind_of_output_does_not_replace_another_or_a_file(tmp_path):
    write(tmp_path / "out", "first")
    with pytest.raises(PanoLessError, match="holds a result"):
        write(tmp_path / "out", "second", "set of renders")
    with pytest.raises(PanoLessError, match="is a file"):
        write(tmp_path / "out/map.exr", "second")
    assert (tmp_path / "out/map.exr").read_text() == "first"


def test_of_two_runs_at_once_the_later_wins_whole(tmp_path):
    write(tmp_path / "out", "slow", meanwhile=lambda: write(tmp_path / "out", "quick"))
    assert (tmp_path / "out/map.exr").read_text() == "slow"
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
