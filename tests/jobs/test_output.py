"""What a write does to the thing that it replaces."""

import gzip
import os
import stat

import pytest

from jobs.interop.weights import new_folder
from jobs.translating.text_io import opened_output, write_lines
from model.errors import UserError
from pipeline.formats.reading import read_lines
from pipeline.storage.folder import Folder


def permissions(path):
    status = path.stat()
    return stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_keeps_its_mode_its_owner_and_the_link_to_it(tmp_path, mode):
    (path := tmp_path / "a.txt").write_text("old")
    (link := tmp_path / "link").symlink_to(path)
    path.chmod(mode)
    os.utime(path, (0, 0))
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    before = permissions(path)
    with opened_output(str(link)) as stream:
        stream.write(b"new")
        assert [permissions(each)[0] for each in tmp_path.glob(".*.partial")] == [0o600]
    assert (path.read_text(), permissions(path), link.is_symlink()) == ("new", before, True)
    assert path.stat().st_mtime > 0
    Folder.at(tmp_path).write("a.txt", b"newer")
    assert permissions(path) == before


def test_a_runs_folder_writes_nothing_through_a_link(tmp_path):
    (original := tmp_path / "original.json").write_text("old")
    (tmp_path / "run.json").symlink_to(original)
    Folder.at(tmp_path).write("run.json", b"new")
    assert (original.read_text(), (tmp_path / "run.json").read_text()) == ("old", "new")


def test_an_empty_folder_keeps_its_mode_and_the_link_to_it(tmp_path):
    (tmp_path / "private").mkdir(0o700)
    (tmp_path / "link").symlink_to("private")
    with new_folder(tmp_path / "link") as folder:
        (folder / "model").touch()
    assert (tmp_path / "private" / "model").exists() and permissions(tmp_path / "private")[0] == 0o700


def test_a_descriptor_is_written_where_the_shell_left_it(tmp_path, capfd):
    (path := tmp_path / "all.txt").write_text("old\n")
    with path.open("a") as appended:
        with pytest.raises(UserError, match="Bad file descriptor"):
            write_lines(["lost"], f"/dev/fd/{appended.fileno()}")
        os.set_inheritable(appended.fileno(), True)  # As one that the shell has opened is.
        write_lines(["new"], f"/dev/fd/{appended.fileno()}")
    assert path.read_text() == "old\nnew\n"
    os.write(1, b"old\n")
    write_lines(["new"], "/dev/stdout")
    assert capfd.readouterr().out == "old\nnew\n"


def test_a_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        write_lines(["new"], str(path))
        assert pipe.read() == b"new\n" and path.is_fifo()


@pytest.mark.parametrize(("suffix", "magic"), [("gz", b"\x1f\x8b"), ("BZ2", b"BZh"), ("xz", b"\xfd7z"), ("zst", b"(")])
def test_the_name_says_how_it_is_compressed(tmp_path, suffix, magic):
    path, lines = tmp_path / f"a.txt.{suffix}", ["Der Hund rennt."] * 1000
    write_lines(lines, str(path))
    assert path.read_bytes().startswith(magic) and list(read_lines(str(path))) == lines
    assert path.stat().st_size < 2 * len(gzip.compress("\n".join(lines).encode()))


@pytest.mark.parametrize(
    ("name", "reason"),
    [("new/", "names a folder"), (".", "names a folder"), ("a.tar.gz", "an archive"), ("s3://k:hush@b/a", "s3://b/a:")],
)
def test_what_is_no_file_is_refused(tmp_path, monkeypatch, name, reason):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=reason):
        write_lines(["new"], name)
    assert not os.listdir()
