"""What storage says of a file without its being read."""

import hashlib
import os
from typing import NamedTuple

from pipeline.retrying import retry_storage
from pipeline.sources.files import File
from pipeline.storage import open_filesystem


class Stamp(NamedTuple):
    size: int
    version: str  # Changes whenever the file is written.


def stamp_of(file: File) -> Stamp:
    if file.content is not None:
        return Stamp(len(file.content), hashlib.sha256(file.content).hexdigest())
    with file.explained():
        if "://" not in file.address:
            status = os.stat(file.address)  # `cp -p` and rsync restore the first time, and cannot set the second.
            return Stamp(status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns}")
        filesystem, path = open_filesystem(file.address)
        with retry_storage(lambda: filesystem.open_input_file(path), path.partition("/")[0]) as stored:
            version = stored.metadata().get("ETag") or filesystem.get_file_info(path).mtime_ns
            return Stamp(stored.size(), str(version))
