import os
import sys
from pathlib import Path

import pytest

from nearfit.errors import NearfitError
from nearfit.io import check_not_an_input, written_whole

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs links, modes or devices")


def write(path, text="new"):
    with written_whole(path) as temporary:
        assert temporary.suffix == Path(path).suffix
        temporary.write_text(text)


def test_an_interruption_keeps_the_old_file(tmp_path):
    write(tmp_path / "a.csv", "old")
    with pytest.raises(KeyboardInterrupt), written_whole(tmp_path / "a.csv") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@posix_only
def test_permissions_are_those_of_a_plain_write(tmp_path):
    plain, ours = tmp_path / "plain", tmp_path / "ours"
    plain.touch()
    write(ours)
    assert ours.stat().st_mode == plain.stat().st_mode
    ours.chmod(0o600)
    write(ours)
    assert ours.stat().st_mode & 0o777 == 0o600


@posix_only
def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to("real")
    write(tmp_path / "link")
    assert (tmp_path / "real").read_text() == "new"


@posix_only
def test_a_pipe_receives_the_file():
    reading, writing = os.pipe()
    with os.fdopen(reading) as pipe, os.fdopen(writing, "w"):
        write(f"/dev/fd/{writing}")
        assert pipe.read(3) == "new"


@pytest.mark.parametrize(("name", "message"), [("absent/a.csv", "no folder"), (".", "it is a folder")])
def test_a_bad_place_is_named(tmp_path, name, message):
    with pytest.raises(NearfitError, match=message):
        write(tmp_path / name)


def test_an_input_is_recognised_under_another_name(tmp_path):
    write(tmp_path / "in.csv")
    (tmp_path / "out.csv").hardlink_to(tmp_path / "in.csv")
    check_not_an_input(tmp_path / "fresh.csv", [tmp_path / "in.csv"])
    with pytest.raises(NearfitError, match="also an input"):
        check_not_an_input(tmp_path / "out.csv", [tmp_path / "absent", tmp_path / "in.csv"])
