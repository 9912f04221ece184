"""A reviewer's remarks as the lines of a comment."""

from collections.abc import Iterable

from pipeline.documents.document import Remark


def remark_lines(remarks: Iterable[Remark | None]) -> list[str]:
    """For the passages of one entry: their lowest confidence, then their notices. Each is one printable line."""
    given = [remark for remark in remarks if remark]
    if not given:
        return []
    notices = dict.fromkeys(notice for remark in given for notice in remark.notices)
    printable = ("".join(each if each.isprintable() else " " for each in notice) for notice in notices)
    return [f"confidence {min(remark.confidence for remark in given):.2f}", *printable]
