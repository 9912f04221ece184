"""Downloads, against a loopback server that can misbehave."""

import errno
import gzip
import hashlib
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from jobs.translating.documents import format_of, translate_document
from model.errors import UserError
from model.translate.requests import Result
from pipeline.corpus import Corpus, Download, Row
from pipeline.formats.reading import read_lines
from pipeline.glossaries import read_glossary
from pipeline.rows import read_rows
from pipeline.sources import transfer
from pipeline.sources.downloads import Fetcher

CONTENT = b"".join(b"%d\tZeile\n" % number for number in range(1000))
SHA256 = hashlib.sha256(CONTENT).hexdigest()
KEY = "set/a.tsv"


class Handler(BaseHTTPRequestHandler):
    """Each request takes the next of the server's `faults`: "cut", or a status."""

    def do_GET(self):
        server = self.server
        server.ranges.append(self.headers["Range"])
        fault = server.faults.pop(0) if server.faults else None
        if isinstance(fault, int):
            return self.send_error(fault)
        content, tag = server.content, f'"{hashlib.md5(server.content).hexdigest()}"'
        resumes = server.resumes and self.headers["Range"] and self.headers["If-Range"] in (None, tag)
        start = int(self.headers["Range"][6:-1]) if resumes else 0
        if start >= len(content):
            return self.send_error(416)
        self.send_response(206 if resumes else 200)
        if resumes:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        for name, value in {"Content-Length": len(content) - start, "ETag": tag, **server.extra}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content[start : start + 1000] if fault == "cut" else content[start:])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYMT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("RAYMT_DATA", raising=False)
    monkeypatch.setattr(transfer, "PAUSES", (0,) * len(transfer.PAUSES))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.faults, server.ranges, server.resumes, server.extra = CONTENT, [], [], True, {}
        server.url = f"http://127.0.0.1:{server.server_port}/a.tsv"
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.shutdown()


def fetch(url, progress=None, **checksums):
    return Fetcher({KEY: Download(url, **checksums)}, progress).fetch(KEY).read_bytes()


def test_a_download_reports_progress_and_is_cached(server):
    reports = []
    assert fetch(server.url, lambda *report: reports.append(report), sha256=SHA256) == CONTENT
    assert reports[-1] == (KEY, len(CONTENT), len(CONTENT))
    assert fetch(server.url, sha256=SHA256) == CONTENT
    assert server.ranges == [None]


def test_urls_and_keys_are_locations(server):
    server.content, server.extra = gzip.compress(CONTENT), {"Content-Encoding": "gzip"}
    fetcher = Fetcher({KEY: Download(server.url, md5=hashlib.md5(server.content).hexdigest())})
    for location, shown in ((KEY, KEY), (f"{server.url}?token=secret", server.url)):
        rows = list(read_rows(Corpus("a", path=location), ("en", "de"), fetcher))
        assert rows[-1] == Row("999", "Zeile", shown, 1000)


def test_files_of_one_name_do_not_share_a_cache_entry(server):
    fetch(server.url)
    server.content = b"another year"
    assert fetch(server.url.replace("/a.tsv", "/2019/a.tsv")) == b"another year"


@pytest.mark.parametrize("resumes", [True, False])
def test_a_broken_transfer_is_retried_and_resumed(server, resumes):
    server.faults, server.resumes = ["cut", 503, "cut"], resumes
    assert fetch(server.url, sha256=SHA256) == CONTENT
    assert server.ranges == [None, "bytes=1000-", "bytes=1000-", "bytes=2000-" if resumes else "bytes=1000-"]


@pytest.mark.parametrize("later", [CONTENT, CONTENT[::-1]], ids=["same", "changed"])
def test_a_later_run_resumes_only_the_same_version(server, later):
    server.faults = ["cut", 404]
    with pytest.raises(UserError, match="HTTP 404"):
        fetch(server.url)
    server.content = later
    assert fetch(server.url) == later
    assert server.ranges[-1] == "bytes=1000-"


def test_a_wrong_checksum_leaves_nothing_and_a_damaged_cache_is_renewed(server, tmp_path):
    server.content = b"something else"
    with pytest.raises(UserError, match=f"sha256 checksum is .*, not {SHA256}"):
        fetch(server.url, sha256=SHA256)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == [".lock"]
    server.content = CONTENT
    fetch(server.url, sha256=SHA256)
    next(tmp_path.rglob("a.tsv")).write_bytes(b"damaged")
    assert fetch(server.url, sha256=SHA256) == CONTENT


def test_a_full_disk_leaves_nothing_that_looks_complete(server, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"No space left.*RAYMT_CACHE"):
        patch.setattr(os, "fsync", full)
        fetch(server.url)
    assert not list(tmp_path.rglob("a.tsv"))
    assert fetch(server.url) == CONTENT


def test_a_failing_server_and_a_web_page_are_refused(server):
    server.faults = [503] * (len(transfer.PAUSES) + 1)
    with pytest.raises(UserError, match="HTTP 503"):
        fetch(server.url)
    server.extra = {"Content-Type": "text/html"}
    with pytest.raises(UserError, match="a web page"):
        fetch(server.url)


def test_simultaneous_fetchers_download_once(server):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(partial(fetch, sha256=SHA256), [server.url] * 4)) == {CONTENT}
    assert server.ranges == [None]


@pytest.mark.parametrize("stamped", [True, False])
def test_without_a_checksum_a_changed_file_is_fetched_again(server, stamped):
    if not stamped:  # A file of this very second may change again under the same date and tag.
        server.extra = {"ETag": '"same"', "Last-Modified": "Fri, 01 Jan 2100 00:00:00 GMT"}
    server.content = b"dog\tHund\n"
    path, reports = Fetcher({}).fetch(server.url), []
    written = path.stat().st_mtime_ns
    assert Fetcher({}, lambda *report: reports.append(report)).fetch(server.url).stat().st_mtime_ns == written
    assert bool(reports) != stamped
    server.content = b"dog\tTier\n"
    assert list(read_lines(server.url)) == ["dog\tTier"]
    server.content = b"dog\tWolf\n"
    assert read_glossary(server.url, ("en", "de")).terms[0].target == "Wolf"
    assert path.read_bytes() == b"dog\tHund\n"


def test_an_old_copy_stands_in_for_a_failing_server_only_where_it_is_known_to_be_the_right_one(server, caplog):
    copy = Fetcher({}).fetch(server.url)
    server.faults = [404]
    with pytest.raises(UserError, match="HTTP 404"):
        Fetcher({}, works_offline=True).fetch(server.url)
    server.faults = [503] * 100
    assert Fetcher({}, works_offline=True).fetch(server.url) == copy and "Cannot check whether" in caplog.text
    for read in (fetch, lambda url: read_glossary(url, ("en", "de")), lambda url: list(read_lines(url))):
        with pytest.raises(UserError, match="HTTP 503") as refusal:
            read(server.url)
        assert str(refusal.value).endswith(str(copy))


def test_a_pinned_copy_from_before_there_were_versions_needs_no_server(server):
    path = Fetcher({}).fetch(server.url)
    old = path.rename(path.parents[1] / path.name)
    assert Fetcher({}, pinned={}).fetch(server.url) == old and len(server.ranges) == 1


def test_a_part_that_nothing_identifies_is_not_resumed(server):
    server.faults, server.extra = ["cut", 404], {"ETag": 'W/"weak"'}
    with pytest.raises(UserError, match="HTTP 404"):
        fetch(server.url)
    server.content = CONTENT[::-1]
    assert fetch(server.url) == CONTENT[::-1]


@pytest.mark.parametrize("name", ["page.html", "about", "index.php?id=1", ""])
def test_a_page_is_translated_from_its_url(server, tmp_path, name):
    def translate(requests):
        return [Result(("Hund",), 0.0) for _ in requests]

    server.content, server.extra = b"<p>Dog</p>", {"Content-Type": "text/html; charset=utf-8"}
    url = server.url.replace("a.tsv", name)
    translate_document(url, str(tmp_path / "out"), format_of(url, None), translate, ("en", "de"))
    assert (tmp_path / "out").read_text() == "<p>Hund</p>"
    assert format_of(server.url, None) == "text"


@pytest.mark.parametrize("place", [KEY, "a.tsv"])
def test_raymt_data_serves_a_machine_without_internet(server, tmp_path, monkeypatch, place):
    monkeypatch.setenv("RAYMT_DATA", str(tmp_path))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/a.tsv"
        with pytest.raises(UserError, match=f"cannot be reached.*put it at {tmp_path}/{KEY}"):
            fetch(url)
        (tmp_path / "set").mkdir()
        (tmp_path / place).write_bytes(CONTENT)
        assert fetch(url, sha256=SHA256) == CONTENT
        with pytest.raises(UserError, match="md5 checksum"):
            fetch(url, md5="0" * 32)
