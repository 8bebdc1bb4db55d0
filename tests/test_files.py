"""Replacing a file, and writing a row of a CSV file."""

import concurrent.futures
import csv
import io
import os
import stat
import threading

import pytest

from abstraction_jax import UserError, files


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_permissions_from_the_first_byte(mode, tmp_path):
    (path := tmp_path / "model").write_bytes(b"old")
    path.chmod(mode)
    with files.replacing(path) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == mode
        file.write(b"new")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", mode)


def test_a_link_stays_and_the_file_behind_it_is_replaced(tmp_path):
    (link := tmp_path / "latest").symlink_to("models/one")
    for content in (b"first", b"second"):
        files.write_bytes(link, content)
        assert link.is_symlink() and (tmp_path / "models" / "one").read_bytes() == content


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("pipe")
    with pytest.raises(UserError, match="a device or a pipe"):
        files.write_bytes(tmp_path / "link", b"new")
    assert (tmp_path / "pipe").is_fifo()


def test_threads_that_write_one_path_leave_one_whole_file(tmp_path):
    all_are_writing = threading.Barrier(4, timeout=30)

    def write(letter):
        with files.replacing(tmp_path / "shared") as file:
            file.write(letter * 10_000)
            all_are_writing.wait()
            file.write(letter)

    letters = [b"a", b"b", b"c", b"d"]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(write, letters))
    assert list(tmp_path.iterdir()) == [tmp_path / "shared"]
    assert (tmp_path / "shared").read_bytes() in [letter * 10_001 for letter in letters]


@pytest.mark.parametrize("name", ["x\r=2+2.png", "x\n@a.png", "x\r\n", "\n=1", " =1", "\r", "'=1"])
def test_any_name_is_one_cell_of_text(name):
    ((cell, label),) = csv.reader(io.StringIO(files.csv_line([name, "cat"]) + "\n", newline=""))
    assert not cell.lstrip().startswith(("=", "@"))
    assert (files.unescaped(cell), label) == (name, "cat")
