"""Rolling captions, in which a cue repeats the last lines of the one before it."""

import re
from collections.abc import Sequence
from itertools import pairwise

from pipeline.documents.cues import Cue, OffsetLine

_TIMING = re.compile(r"<[\d:.]++>|</?c(?:\.[^<>]*+)?>")  # A word's time stamp, and the element that goes with it.
_MAX_GAP_SECONDS = 0.5
_LEAST_SHARE = 0.25  # Of the cues. In other files, a line that comes twice was said twice.


def without_timing(line: str) -> str:
    return _TIMING.sub("", line)


def repeated_lines(cues: Sequence[Cue]) -> dict[OffsetLine, OffsetLine]:
    """For each line that is only shown again, the one that first showed it. Empty if the captions do not roll."""
    first_shown: dict[OffsetLine, OffsetLine] = {}
    rolling = 0
    for earlier, cue in pairwise(cue for cue in cues if cue.lines):
        old, new = ([without_timing(text).split() for _, text in each.lines] for each in (earlier, cue))
        count = max(count for count in range(min(len(old), len(new)) + 1) if old[len(old) - count :] == new[:count])
        if count and cue.start <= earlier.end + _MAX_GAP_SECONDS:
            rolling += 1
            for original, line in zip(earlier.lines[-count:], cue.lines, strict=False):
                first_shown[line] = first_shown.get(original, original)
    return first_shown if rolling >= _LEAST_SHARE * len(cues) else {}
