"""What sentences share if they are the same but for case, punctuation and digits."""

from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

Strings: TypeAlias = pa.Array | pa.ChunkedArray

NOT_LETTERS = r"[^\pL\pM]+"  # Marks are the vowels of Indic scripts and Thai.
# Small letters that share their capital with others: STRASSE, ΟΔΟΣ and KIRMIZI are lowered to the second.
SAME_CAPITAL = {"ß": "ss", "ς": "σ", "ı": "i"}


def letters_of(texts: Strings) -> Strings:
    """In lower case, without the spaces between them, which come and go with punctuation."""
    letters = pc.utf8_lower(pc.replace_substring_regex(texts, NOT_LETTERS, ""))
    for letter, usual in SAME_CAPITAL.items():
        letters = pc.replace_substring(letters, letter, usual)
    return letters


def sentence_keys(normalized: Strings) -> Strings:
    """Of texts that have been through `normalize`. One without letters, such as 3.14, is only the same as itself."""
    letters = letters_of(normalized)
    return pc.if_else(pc.equal(letters, ""), normalized, letters)
