"""The cues of SubRip and WebVTT files, with their places in the text."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from pipeline.documents.splicing import Lines

MAX_CUE_LINES = 50

_TIME = r"(?:(\d{1,4}):)?([0-5]?\d):([0-5]?\d)[,.](\d{1,3})"
_TIMING = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}(\s.*)?")
_WEBVTT_BLOCK = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")
_BROKEN_TIMING = re.compile(r"\s*\d+:\d+[\d:,.]*\s*[-–—]+ ?>")

OffsetLine = tuple[int, str]  # Its offset and its text.


class Cue(NamedTuple):
    start: float  # In seconds.
    end: float
    lines: list[OffsetLine]


def blocks(lines: Lines) -> Iterator[list[OffsetLine]]:
    """The runs of lines between blank ones."""
    runs = groupby(lines.with_offsets(), key=lambda line: bool(line[1].strip()))
    return (list(run) for is_filled, run in runs if is_filled)


def cues(lines: Lines, is_webvtt: bool, refusal: Callable[[int, str], Exception]) -> list[Cue]:
    """As players do, it takes a missing blank line between cues, and a blank line within a cue's text."""
    found: list[Cue] = []
    example = "00:01:02.500 --> 00:01:04.000".replace(".", "." if is_webvtt else ",")
    for block in blocks(lines):
        timings = [_TIMING.fullmatch(text) for _, text in block]
        is_aside = is_webvtt and _WEBVTT_BLOCK.match(block[0][1])
        if is_aside and not any(timings):
            continue
        has_begun = False
        for index, (offset, text) in enumerate(block):
            is_before_timing = any(timings[index + 1 : index + 2])
            is_number = text.strip().lstrip("\ufeff").isdigit()
            if timing := timings[index]:
                found.append(Cue(_seconds(*timing.groups()[:4]), _seconds(*timing.groups()[4:8]), []))
                has_begun = True
            elif (is_before_timing and (is_number or (is_webvtt and index == 0))) or (is_aside and not has_begun):
                continue
            elif not found or _BROKEN_TIMING.match(text) or (is_webvtt and "-->" in text) or (is_number and not index):
                faulty = block[1][0] if index == 0 and len(block) > 1 and ":" not in text else offset
                raise refusal(faulty, f"a cue's times should come here, such as {example}. Mend that line")
            elif len(found[-1].lines) == MAX_CUE_LINES:
                raise refusal(offset, f"a cue has more than {MAX_CUE_LINES} lines. Check the times above that line")
            else:
                found[-1].lines.append((offset, text))
    return found


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction}")
