"""Two files whose lines, or SGML segments, translate each other one by one."""

import logging
from collections.abc import Iterator
from itertools import chain, zip_longest

from model.errors import UserError
from pipeline.corpus import Reference, Row
from pipeline.formats.lines import problem_of
from pipeline.sources.files import File

log = logging.getLogger("raymt")


def read(files: tuple[File, File], sources: Iterator[str], targets: Iterator[str]) -> Iterator[Row]:
    name = str(files[0])
    make = tuple.__new__  # Twice as fast as Row(), and millions of pairs pass here.
    for number, (source, target) in enumerate(zip_longest(sources, targets), 1):
        if type(source) is str and type(target) is str:
            yield make(Row, (source, target, name, number, None, None))
        elif source is None:
            return check_surplus(files, 1, number - 1, chain([target], targets))
        elif target is None:
            return check_surplus(files, 0, number - 1, chain([source], sources))
        else:
            text = target if isinstance(target, Reference) else str(target)
            yield Row(str(source), text, name, number, problem_of(source, target))


def check_surplus(files: tuple[File, File], longer: int, paired: int, surplus: Iterator[str]) -> None:
    """Blank lines at the end of one file shift nothing; any other surplus does."""
    counts, has_text = [paired, paired], paired == 0
    for line in surplus:
        counts[longer] += 1
        has_text = has_text or bool(line.strip())
    if has_text:
        raise UserError(
            f"{files[0]} has {counts[0]} lines but {files[1]} has {counts[1]}. "
            "Each line must translate the same line of the other file: find where they part, and mend it."
        )
    log.warning("%s ends with blank lines after its partner's last line, %d: ignoring them.", files[longer], paired)
