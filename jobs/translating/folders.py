"""`raymt translate` for a folder: which of its files are translated, and where each goes."""

import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from model.errors import UserError
from pipeline.documents.other_formats import UnreadFormatError, refuse_xml
from pipeline.sources.files import File
from pipeline.storage.addresses import public

from .documents import format_of
from .review import check_review_is_apart, holds_review
from .text_io import file_identity

log = logging.getLogger("raymt")

MOST_NAMED = 20  # Of the files that are skipped or refused, in one message.


class FileJob(NamedTuple):
    input: str
    output: str
    format: str


@dataclass
class FolderPlan:
    folder: str
    output: str
    jobs: list[FileJob] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    ways_out: dict[str, str] = field(default_factory=dict)  # By suffix, for the formats that raymt does not translate.
    refused: dict[str, str] = field(default_factory=dict)  # By file, the error's message.

    def run(self, translate: Callable[[FileJob], None]) -> None:
        """A file that is refused does not stop the others."""
        for message in (*self.ways_out.values(), *self.refused.values()):
            log.warning(message)
        done = 0
        for job in self.jobs:
            try:
                make_folder(os.path.dirname(job.output))
                translate(job)
                done += 1
            except UnreadFormatError as error:  # Such as a package.json.
                self.skipped.append(job.input)
                log.warning(error)
            except UserError as error:
                self.refused[job.input] = str(error)
                log.warning(f"{job.input} was not translated. {error}")
        if self.skipped:
            log.warning(f"Skipped, and not copied: {self._listed(self.skipped)}.")
        log.info(f"Translated {done:,} {'file' if done == 1 else 'files'} into {self.output}.")

    def check_none_refused(self) -> None:
        if self.refused:
            names = self._listed(list(self.refused))
            raise UserError(f"Of {self.folder}, these were not translated: {names}. The warnings say what to do.")

    def _listed(self, paths: list[str]) -> str:
        names = ", ".join(os.path.relpath(path, self.folder) for path in paths[:MOST_NAMED])
        return f"{names} and {len(paths) - MOST_NAMED:,} more" if len(paths) > MOST_NAMED else names


def plan_folder(folder: str, output: str | None, only_format: str | None, review: str | None) -> FolderPlan:
    """Nothing is written. A file's name gives its format, and `only_format` skips the other formats."""
    if not output or output == "-" or (os.path.exists(output) and not os.path.isdir(output)):
        raise UserError(f"{folder} is a folder, so its translation is one too. Name it with -o FOLDER.")
    if "://" in output:
        raise UserError(f"Cannot write {public(output)}: the output is a local folder. Upload it afterwards.")
    only_format = only_format and format_of(None, only_format)
    plan = FolderPlan(folder, output)
    for path in _walk(plan):
        if review and file_identity(path) == file_identity(review) and holds_review(path):
            continue  # Any other file of that name is the user's own, which `_check_plan` spares.
        try:
            format = _format_by_name(path)
        except UnreadFormatError as error:
            format = None
            if not only_format:
                plan.ways_out.setdefault(File(path, path).suffix, str(error))
        if format and only_format in (None, format):
            plan.jobs.append(FileJob(path, os.path.join(output, os.path.relpath(path, folder)), format))
        else:
            plan.skipped.append(path)
    _check_plan(plan, review)
    return plan


def _walk(plan: FolderPlan) -> Iterator[str]:
    """The regular files, sorted, but for the output folder's. A link to a folder might lead in a circle."""
    output = file_identity(plan.output)

    def refuse(error: OSError) -> None:
        plan.refused[error.filename] = f"Cannot list {error.filename}: {error.strerror}. Check the permissions."

    for parent, folders, files in os.walk(plan.folder, onerror=refuse):
        names, folders[:] = sorted([*folders, *files]), []
        for name in names:
            path = os.path.join(parent, name)
            if file_identity(path) == output:
                continue
            is_hidden = name.startswith(".")
            if not is_hidden and os.path.isfile(path):
                yield path
            elif not is_hidden and os.path.isdir(path) and not os.path.islink(path):
                folders.append(name)
            else:
                plan.skipped.append(path)


def _format_by_name(path: str) -> str | None:
    """A single file of an unknown kind is taken for text. In a folder it is more likely a program or an image."""
    format, suffix = format_of(path, None), File(path, path).suffix
    if suffix == ".xml":  # Alone, it may be a test set in SGML.
        refuse_xml(path)
    return format if format != "text" or suffix == ".txt" else None


def _check_plan(plan: FolderPlan, review: str | None) -> None:
    inputs = {file_identity(job.input) for job in plan.jobs}
    for job in plan.jobs:
        if file_identity(job.output) in inputs:
            raise UserError(f"The translation would overwrite the original {job.output}. Name another folder with -o.")
        check_review_is_apart(review, job.input, job.output)
    if review and os.path.isfile(review) and not holds_review(review):
        check_review_is_apart(review, *plan.skipped)
    if not plan.jobs:
        reasons = [
            *plan.refused.values(),
            *plan.ways_out.values(),
            "Documents and .txt files are found by their names.",
        ]
        raise UserError(f"{plan.folder} has no file to translate. {reasons[0]}")


def make_folder(path: str) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot make the folder {path}: {error.strerror}. Check the path and its permissions."
        ) from error
