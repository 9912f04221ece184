"""Mending UTF-8 that was once read in a code page, as "fÃ¼r" was."""

import re

import pyarrow as pa
import pyarrow.compute as pc
from ftfy import fix_encoding

from .pairs import Mask

CODE_PAGES = ("latin-1", "cp1252", "cp1251", "cp1250", "cp1253", "cp1254", "cp1257", "iso-8859-2", "macroman", "cp437")
FIRST_BYTES, LATER_BYTES = bytes(range(0xC2, 0xF5)), bytes(range(0x80, 0xC0))  # Of a character in UTF-8.


def _misread(code_page: str) -> str:
    first, later = (each.decode(code_page, "ignore") for each in (FIRST_BYTES, LATER_BYTES))
    return f"[{first}][{later}]"


# ftfy takes about 100 µs for a sentence, so Arrow picks those that it could change.
MAY_BE_MOJIBAKE = re.compile("|".join([*map(_misread, CODE_PAGES), "[\x80-\x9f]"]))
LOST_BYTE = r"\x{FFFD}|\p{Ll}Ã |\p{Ll} Ã +\p{Ll}"


def mended(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Of texts that are not yet normalized, since mojibake is partly made of control characters."""
    return pa.chunked_array([_mended(array) for array in texts.chunks], pa.string())


def _mended(texts: pa.Array) -> pa.Array:
    is_suspect = pc.match_substring_regex(texts, MAY_BE_MOJIBAKE.pattern)
    fixed = list(map(mended_text, texts.filter(is_suspect).to_pylist()))
    return pc.replace_with_mask(texts, is_suspect, pa.array(fixed, pa.string())) if fixed else texts


def mended_text(text: str) -> str:
    """A space in place of a lost byte may have been any of several, so ftfy is not to guess."""
    return fix_encoding(text, restore_byte_a0=False) if MAY_BE_MOJIBAKE.search(text) else text


def is_beyond_repair(mended_texts: pa.ChunkedArray) -> Mask:
    """Where a byte was lost: to a replacement character, or to the space after "Ã"."""
    return pc.match_substring_regex(mended_texts, LOST_BYTE).to_numpy()
