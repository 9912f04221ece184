"""Ray's copies of a job's `working_dir` and `py_modules`.

A copy is named after its content, so an edit of any file gives it another path, and Ray deletes it when it likes.
"""

import os
import re

_COPY = re.compile(r"/.*?/runtime_resources/(working_dir|py_modules)_files/[^/]+/*")


def is_uploaded(location: str) -> bool:
    """Whether a path, which need not exist yet, leads into such a copy."""
    return "://" not in location and _COPY.match(os.path.realpath(location)) is not None


def as_submitted(location: str) -> str:
    """An absolute path in a copy, relative to the folder that was uploaded. Any other location stays as it is."""
    if copy := _COPY.match(location):
        return location[copy.end() :] or "."
    return location
