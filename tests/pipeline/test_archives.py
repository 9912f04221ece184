"""Compressed files, archives and S3."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pytest

from model.errors import UserError
from pipeline.corpus import Corpus
from pipeline.formats.reading import fingerprint, read_lines
from pipeline.rows import read_rows
from pipeline.sources import archives
from pipeline.sources.downloads import Fetcher
from pipeline.storage.folder import open_filesystem

MEMBERS = {
    "./set/x.en.gz": gzip.compress(b"one\ntwo\n"),
    "set/x.de": b"eins\nzwei\n",
    "set/x.fr": b"un\ndeux\n",
    "set/._x.de": b"\0\5",
    "README": b"a\tb",
}
PAIRS = [("one", "eins"), ("two", "zwei")]


def pack(kind, members=MEMBERS):
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
    else:
        with tarfile.open(fileobj=buffer, mode=f"w:{kind}") as archive:
            for name, content in members.items():
                info = tarfile.TarInfo(name)
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def pairs(**locations):
    return [row[:2] for row in read_rows(Corpus("a", **locations), ("en", "de"), Fetcher({}))]


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_compression_is_told_by_content_and_a_cut_is_noticed(tmp_path, compress):
    path = tmp_path / "a.tsv"
    path.write_bytes(compress(b"one\teins\n") + compress(b"two\tzwei\n"))
    assert pairs(path=str(path)) == PAIRS
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(UserError, match=r"a\.tsv is cut short or damaged"):
        pairs(path=str(path))


@pytest.mark.parametrize("kind", ["zip", "", "gz", "bz2", "xz"])
def test_members_are_paired_or_named(tmp_path, kind):
    path = tmp_path / "archive"
    path.write_bytes(pack(kind))
    assert pairs(path=str(path)) == pairs(path=f"{path}::set/x.*") == pairs(path=f"{path}::set/") == PAIRS
    assert pairs(source=f"{path}::set/x.en.gz", target=f"{path}::set/x.de") == PAIRS
    assert list(read_lines(f"{path}::set/x.fr")) == ["un", "deux"]
    with pytest.raises(UserError, match=r"no member x\.de\. The nearest: set/x\.de"):
        list(read_lines(f"{path}::x.de"))


@pytest.mark.parametrize(("kind", "length"), [("zip", -30), ("gz", -4), ("", 2048), ("", 2100), ("", 1540)])
def test_a_cut_archive_is_refused_even_past_the_members_read(tmp_path, kind, length):
    path = tmp_path / "archive"
    path.write_bytes(pack(kind)[:length])
    for locations in ({"path": str(path)}, {"source": f"{path}::set/x.en.gz", "target": f"{path}::set/x.de"}):
        with pytest.raises(UserError, match="cut short or damaged"):
            pairs(**locations)


def test_nothing_is_extracted_and_links_are_not_followed(tmp_path):
    (tmp_path / "outside.tsv").write_text("not\tthis")
    path = tmp_path / "a.tar"
    path.write_bytes(pack("", {"../up.tsv": b"one\teins\ntwo\tzwei"}))
    with tarfile.open(path, "a") as archive:
        link = tarfile.TarInfo("link.tsv")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "outside.tsv")
        archive.addfile(link)
    assert pairs(path=str(path)) == PAIRS
    assert not (tmp_path.parent / "up.tsv").exists()


def test_the_fingerprint_tells_members_apart(tmp_path):
    path = tmp_path / "a.zip"
    path.write_bytes(pack("zip"))
    corpora = [Corpus("a", source=f"{path}::set/x.en.gz", target=f"{path}::set/x.{code}") for code in ("de", "fr")]
    assert len({fingerprint(corpus, ("en", "de"), Fetcher({})) for corpus in corpora}) == 2


def test_an_unsupported_packing_is_named(tmp_path):
    (tmp_path / "a.zst").write_bytes(b"\x28\xb5\x2f\xfd....")
    with pytest.raises(UserError, match=r"Zstandard\. Unpack it"):
        pairs(path=str(tmp_path / "a.zst"))


def test_s3_files_folders_and_globs(monkeypatch):
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    requests = pytest.importorskip("requests")
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
            monkeypatch.setenv(name, endpoint)
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "test")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        requests.put(f"{endpoint}/corpora").raise_for_status()
        filesystem, root = open_filesystem("s3://corpora")
        for name, content in {"a.zip": pack("zip"), "b/x.en": b"one\ntwo", "b/x.de": b"eins\nzwei"}.items():
            with filesystem.open_output_stream(f"{root}/{name}", compression=None) as stream:
                stream.write(content)
        for location in ("a.zip", "b", "*/x.*"):
            assert pairs(path=f"s3://corpora/{location}") == PAIRS
        with pytest.raises(UserError, match="s3://corpora/c does not exist"):
            pairs(path="s3://corpora/c")
    finally:
        server.stop()


def test_a_zip_of_many_files_has_its_directory_read_a_fixed_number_of_times(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "many.zip", "w") as zipped:
        for number in range(300):
            for language in ("en", "de"):
                zipped.writestr(f"{number:03d}.{language}", f"{language} {number}\n")
    opened, init = [], zipfile.ZipFile.__init__
    monkeypatch.setattr(zipfile.ZipFile, "__init__", lambda *arguments: opened.append(init(*arguments)))
    rows = read_rows(Corpus("a", path=str(tmp_path / "many.zip")), ("en", "de"), Fetcher({}))
    assert [row[:2] for row in rows] == [(f"en {number}", f"de {number}") for number in range(300)]
    assert len(opened) == 2


@pytest.mark.parametrize("kind", ["", "gz"])
def test_a_tar_of_many_files_is_gone_through_a_fixed_number_of_times(tmp_path, monkeypatch, kind):
    members = {f"{n:03d}.{code}": f"{code} {n}\n".encode() for n in reversed(range(200)) for code in ("en", "de")}
    (tmp_path / "many").write_bytes(pack(kind, members))
    opened, init = [], tarfile.TarFile.__init__
    monkeypatch.setattr(tarfile.TarFile, "__init__", lambda *given, **named: opened.append(init(*given, **named)))
    assert pairs(path=str(tmp_path / "many")) == [(f"en {number}", f"de {number}") for number in range(200)]
    assert len(opened) == archives.FEW_PASSES + 2
