"""An underscore within a lower-case word: a mnemonic in `Show hi_dden files`, and code in `Bad file_name`."""

import re
from collections.abc import Sequence

_WORD = re.compile(r"\b[^\W\d_]++\b")
_PLAIN_MNEMONIC = re.compile(r"(?<!\S)_[A-Z][a-z]")
_INNER_MARK = re.compile(r"(?<= )([a-z]++)_([a-z]++)\b")


class MenuLabels:
    """One message cannot tell them apart, but its catalogue can."""

    def __init__(self, messages: Sequence[str]) -> None:
        has_mnemonics = any(map(_PLAIN_MNEMONIC.search, messages))
        self._words = {word.lower() for each in messages for word in _WORD.findall(each)} if has_mnemonics else set()

    def plainly_marked(self, message: str) -> str:
        """With such a mnemonic at its word's start, where a translator knows it for one."""
        found = _INNER_MARK.search(message)
        if not found or message.count("_") > 1 or not message[0].isupper():
            return message
        is_one_word = found[1] + found[2] in self._words and not {found[1], found[2]} <= self._words
        return _INNER_MARK.sub(r"_\1\2", message) if is_one_word else message
