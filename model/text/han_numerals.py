"""The values of numbers in Chinese characters. CLDR spells whole numbers, but no year, fraction or rough figure."""

from collections.abc import Iterator
from decimal import Decimal

import regex

_AS_DIGITS = str.maketrans("〇零一二两兩三四五六七八九点點", "0012223456789..")
_POWERS = {"亿": 8, "億": 8, "万": 4, "萬": 4, "千": 3, "百": 2, "十": 1}  # The largest first.
_DIGIT = "[〇零一二两兩三四五六七八九]"
_WHOLE = rf"(?:{_DIGIT}|[十百千万萬亿億]|(?<=[十百千])[多余餘](?=[万萬亿億])){{1,24}}+"
_NUMBER = regex.compile(rf"(?P<number>{_WHOLE}(?:[点點]{_DIGIT}{{1,24}}+[万萬亿億]{{0,2}}+)?)(?P<unit>成|年代)?")
_ROUGHLY = regex.compile("[多余餘]")


def han_values(text: str) -> Iterator[Decimal]:
    """二零一八 is 2018, 五点二亿 is 520 million, 两成 is 20 percent, and 六七十年代 are the 1960s and 1970s."""
    for match in _NUMBER.finditer(text):
        written = _ROUGHLY.sub("", match["number"]).translate(_AS_DIGITS)
        yield (value := _value(written))
        if match["unit"] == "成":
            yield 10 * value
        elif match["unit"]:
            yield from (Decimal(f"19{digit}0") for digit in written if digit.isdecimal())


def _value(written: str) -> Decimal:
    for scale, power in _POWERS.items():
        times, found, rest = written.partition(scale)
        if found:
            is_next_place = len(rest) == 1 and rest.isdecimal()  # 一万五 is 15,000.
            return _value(times or "1").scaleb(power) + _value(rest).scaleb(power - 1 if is_next_place else 0)
    return Decimal(written or 0)
