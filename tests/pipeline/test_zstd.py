"""Zstandard, as Arrow writes it."""

import io
import tarfile

import pyarrow as pa
import pytest

from model.errors import UserError
from pipeline.corpus import Corpus
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher

PAIRS = [("north", "Norden"), ("south", "Süden")]
SIDES = {"x.en": "north\nsouth\n", "x.de": "Norden\nSüden\n"}
SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18\x04\0\0\0size"


def compress(content):
    return pa.compress(content.encode() if isinstance(content, str) else content, "zstd", asbytes=True)


def pairs(path):
    return [row[:2] for row in read_rows(Corpus("a", path=str(path)), ("en", "de"), Fetcher({}))]


@pytest.mark.parametrize("start", [b"", SKIPPABLE_FRAME])
def test_all_frames_are_read_and_a_cut_is_noticed(tmp_path, start):
    path = tmp_path / "a.csv.zst"
    path.write_bytes(start + compress("north,Norden\n") + compress("south,Süden\n"))
    assert pairs(path) == PAIRS
    for damaged in (path.read_bytes()[:-3], path.read_bytes() + b"stray bytes"):
        path.write_bytes(damaged)
        with pytest.raises(UserError, match="cut short or damaged"):
            pairs(path)


def test_compressed_sides_pair_up(tmp_path):
    for name, text in SIDES.items():
        (tmp_path / f"{name}.zst").write_bytes(compress(text))
    assert pairs(tmp_path) == PAIRS


def test_a_compressed_tar(tmp_path):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, text in SIDES.items():
            (tmp_path / name).write_text(text)
            archive.add(tmp_path / name, name)
    (tmp_path / "a.tar.zst").write_bytes(compress(buffer.getvalue()))
    assert pairs(tmp_path / "a.tar.zst") == PAIRS
