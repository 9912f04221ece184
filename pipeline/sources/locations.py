"""From a location (a path, folder, glob, URL or download key, perhaps with ::member) to its files."""

import difflib
import glob
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from pyarrow import fs

from model.errors import UserError
from pipeline.corpus import Download
from pipeline.sources.downloads import Fetcher, is_url
from pipeline.sources.files import WORKBOOK_MEMBER, File
from pipeline.sources.transfer import public_url
from pipeline.storage.addresses import Address, public
from pipeline.storage.folder import open_filesystem
from pipeline.storage.retrying import retry_storage

_WILDCARD = re.compile(r"[*?\[]")
_PAPERWORK = re.compile(
    r"readme.*|(licen[cs]e|copying|changelog|citation|_about|_success|(md5|sha\d+)sums?)(-\w+)?(\.(txt|rst|cff))?"
    r"|thumbs\.db|desktop\.ini|dataset_infos?\.json|~\$.*|.*~|.*\.(md|pdf|html?|py|ya?ml|dtd|ids|md5|sha256|bak|log)",
    re.IGNORECASE,
)
_PAGE = re.compile(r".*\.(md|html?)", re.IGNORECASE)  # Paperwork, unless documents are asked for with `with_pages`.
_WORKBOOKS = (".xlsx", ".xlsm")
_OFFICE = (".xls", ".ods", ".docx")
_reached: set[str] = set()


def is_pattern(location: str) -> bool:
    """The `?` that starts an address's query is no wildcard, and the path of a URL has none."""
    address = Address.parse(location)
    return bool(_WILDCARD.search(address.member if is_url(location) else address.place + address.member))


def split_member(location: str) -> tuple[str, str]:
    """The outer location and the member, which may be empty. The colons of an IPv6 host are no separator."""
    outer, *member = re.split(r"::(?![0-9a-fA-F:]*\])", location, maxsplit=1)
    return outer.removeprefix("file://"), "".join(member)


def check_location(location: str, downloads: Mapping[str, Download], with_pages: bool = False) -> None:
    """Refuse a local location that names nothing. Remote ones are not looked at."""
    outer, _ = split_member(location)
    if outer not in downloads and "://" not in outer:
        for path in _local_paths(outer, downloads, with_pages):
            if _is_pipe(path):
                raise UserError(f"{path} is a pipe or a device, but a corpus is read twice. Save it to a file.")


def find_files(location: str, fetcher: Fetcher, with_pages: bool = False) -> list[File]:
    """The files that a location names, in a fixed order, with archives replaced by their members."""
    outer, member = split_member(location)
    files = outer_files(outer, fetcher, with_pages)
    if member and not is_pattern(member) and not member.endswith("/"):
        return [replace(file, member=member) for file in files]
    pattern = f"{member}*" if member.endswith("/") else member or "*"
    found: list[File] = []
    for file in files:
        if file.suffix in _WORKBOOKS:
            found.append(file)
        elif file.suffix in _OFFICE:
            if len(files) == 1:
                raise UserError(
                    f"{file} is an office document. Save it as CSV in UTF-8 or as xlsx, and name that file."
                )
            found.append(file)
        elif (members := file.members()) is not None:
            names = {inner.member or "": inner for inner in members}
            if WORKBOOK_MEMBER in names:
                found.append(file)
                continue
            wanted = (name for name in names if name == member or fnmatchcase(name, pattern))
            found += [names[name] for name in wanted if _is_data(name, with_pages)]
        elif not member:
            found.append(file)
    if not found:
        raise _no_corpus(public(location), with_pages)
    return found


def _no_corpus(location: str, with_pages: bool) -> UserError:
    advice = "" if with_pages else " HTML and Markdown files are read only by a corpus with `align: sentences`."
    return UserError(f"{location} holds no corpus files. Check the name.{advice}")


def _is_data(relative_path: str, with_pages: bool = False) -> bool:
    parts = relative_path.split("/")
    hidden = any(part == "__MACOSX" or (part.startswith(".") and part != "..") for part in parts)
    is_wanted_page = with_pages and bool(_PAGE.fullmatch(parts[-1]))
    return not hidden and (is_wanted_page or not _PAPERWORK.fullmatch(parts[-1]))


def outer_files(location: str, fetcher: Fetcher, with_pages: bool = False) -> list[File]:
    if download := fetcher.downloads.get(location):
        return [File(location, str(fetcher.fetch(location)), checked=bool(download.sha256 or download.md5))]
    if is_url(location):
        return [File(public_url(location), str(fetcher.fetch(location)))]
    if _is_pipe(location):  # Formats are recognised by looking ahead, which a pipe does not allow.
        with File(location, location).stored() as pipe:
            return [File(location, location, content=pipe.read())]
    if "://" in location:
        paths = _remote_paths(location, with_pages)
    else:
        paths = _local_paths(location, fetcher.downloads, with_pages)
    return [File(public(path), path) for path in paths]


def _is_pipe(path: str) -> bool:
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def _walk(folder: str, with_pages: bool) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise UserError(f"Cannot list {error.filename}: {error.strerror}. Check the permissions.")

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = filter(_is_data, folders)
        yield from (os.path.join(parent, name) for name in names if _is_data(name, with_pages))


def _local_paths(location: str, downloads: Mapping[str, Download], with_pages: bool) -> list[str]:
    if os.path.exists(location) and not os.path.isdir(location):
        return [location]
    matches = [location] if os.path.isdir(location) else glob.glob(location, recursive=True)
    paths: set[str] = set()
    for match in matches:
        if os.path.isdir(match):
            paths.update(_walk(match, with_pages))
        elif _is_data(os.path.basename(match), with_pages):
            paths.add(match)
    if paths:
        return sorted(paths)
    if matches:
        raise _no_corpus(location, with_pages)
    fault = "matches no file" if is_pattern(location) else "does not exist"
    raise UserError(f"{location} {fault}. {_suggestion(location, downloads)}")


def _suggestion(location: str, downloads: Mapping[str, Download]) -> str:
    """The nearest name to the first part of the path that is missing."""
    folder, name = os.path.split(location.rstrip("/"))
    while folder and not os.path.exists(folder):
        folder, name = os.path.split(folder)
    if near := difflib.get_close_matches(name, glob.glob("*", root_dir=folder or "."), n=1):
        return f"Did you mean {os.path.join(folder, near[0])}?"
    if near := difflib.get_close_matches(location, list(downloads), n=1):
        return f"Did you mean the download {near[0]}?"
    return "Check the path."


def _remote_paths(uri: str, with_pages: bool) -> list[str]:
    """In a URI only * is a wildcard, since ? starts pyarrow's options."""
    uri = Address.parse(uri).usable
    address, mark, query = uri.partition("?")
    root = address[: address.index("*")].rpartition("/")[0] if "*" in address else address.rstrip("/")
    filesystem, path = open_filesystem(root + mark + query)
    try:
        bucket = path.partition("/")[0]
        kind = retry_storage(lambda: filesystem.get_file_info(path).type, bucket, reached_before=uri in _reached)
        _reached.add(uri)
        if kind == fs.FileType.File:
            return [uri]
        infos = retry_storage(lambda: filesystem.get_file_info(fs.FileSelector(path, True, recursive=True)), bucket)
    except OSError as error:
        reason = " ".join(str(error).split())
        raise UserError(f"Cannot reach {public(address)}: {reason}. Check the address and the credentials.") from error
    wildcards = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*"}
    pieces = re.split(r"(\*\*/|\*\*|\*)", address[len(root) :].strip("/") or "**")
    pattern = re.compile("".join(wildcards.get(piece) or re.escape(piece) for piece in pieces) + "(/.*)?")
    names = sorted(info.path[len(path) :].lstrip("/") for info in infos if info.is_file)
    names = [name for name in names if _is_data(name, with_pages)]
    if paths := [f"{root}/{name}{mark}{query}" for name in names if pattern.fullmatch(name)]:
        return paths
    raise UserError(f"{public(address)} does not exist or holds no corpus files. Check the address.")
