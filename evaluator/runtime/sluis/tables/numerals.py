"""The ways in which people write one number.

Cells are judged by their shapes, of which a column of a million numbers has few. A shape has a 9 for each
digit, except for a 0 that starts or ends a run of digits.
"""

import functools
import re
from typing import NamedTuple

SPACES = " \u00a0\u202f\u2009'\u2019"
_OUTER_ZERO = re.compile(r"0(?:(?<![0-9]0)|(?![0-9]))")
_TO_SHAPE = str.maketrans("012345678\x01", "9999999990")
_LONGEST_SHAPE = 400

_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|kr\\.?|Fr\\.|zł|Kč"
_SYMBOL = "(?:US|[ACR]|AU|CA|NZ|HK)?\\$|[€£¥￥₹₽₩₪₺₫₴₦฿]"
_CURRENCY = re.compile(
    rf"^[-+(]?(?P<before>{_SYMBOL}|(?:{_CODES})(?=\s))\s*|\s*(?P<after>{_SYMBOL}|(?<=\s)(?:{_CODES}))(?=[-)]?\Z)"
)
_SIGN = re.compile(
    r"\((?P<ledger>.*)\)|(?P<trailing>.*)-|\+\s?(?P<plus>.*)|-\s?(?P<minus>.*)|(?P<none>.*)", re.S
)
_POWER = "(?:[eE][-+]?[09]{1,3})"
_WHOLE = rf"[09]+|9[09]{{0,2}}(?:[{SPACES}][09]{{3}})+"
_READINGS = {
    ".": re.compile(
        rf"(?:{_WHOLE}|9[09]{{0,2}}(?:,[09]{{3}})+|9[09]?(?:,[09]{{2}})+,[09]{{3}})(?:\.[09]*{_POWER}?)?"
        rf"|\.[09]+{_POWER}?|[09]+[eE][-+][09]{{1,3}}|[iI]nf(?:inity)?"
    ),
    ",": re.compile(
        rf"(?:{_WHOLE}|9[09]{{0,2}}(?:\.[09]{{3}})+)(?:,[09]+{_POWER}?)?|[09]+[eE][-+][09]{{1,3}}|[iI]nf(?:inity)?"
    ),
}
# With a unit, a bound or a footnote: 5%, 12 kg, <5, 1,234*, 7 (p).
_QUALIFIED = re.compile(r"[<>~≈≤≥]?\s?(.*?[09])\s?(?:[%‰*†]+|[(\[]\w{1,3}[)\]]|(?<=\s)[^\W\d]{1,3})?", re.S)
_DATE_OR_TIME = re.compile(
    r"[09]{1,4}[-/. ]{1,2}(?:[09]{1,2}|[^\W\d]{3})[-/. ]{1,2}[09]{2}|[09]{1,2}:[09]{2}"
)


class Numeral(NamedTuple):
    digits: str
    # The decimal marks under which it is a number. 1,234 has both, and means something else under each.
    marks: str
    sign: str
    currency: str

    @property
    def is_code(self) -> bool:
        return self.digits[0] == "0" and self.digits[1:2].isdigit() and not self.currency

    @property
    def is_bare(self) -> bool:
        """Whether it is digits alone. +31, (1) and 5- may then be a dialling code, a footnote and a range."""
        return self.digits.isdigit() and not self.currency


def shapes(cells: str) -> str:
    return _OUTER_ZERO.sub("\x01", cells.replace("\x01", "?")).translate(_TO_SHAPE)


@functools.lru_cache(maxsize=4096)
def parse(shape: str) -> Numeral | None:
    if len(shape) > _LONGEST_SHAPE:
        return None
    shape, currency = shape.strip().replace("\u2212", "-"), ""
    if found := _CURRENCY.search(shape):
        currency = found["before"] or found["after"]
        shape = shape[: found.start("before") if found["before"] else found.start()] + shape[found.end() :]
    signed = _SIGN.fullmatch(shape)
    assert signed and signed.lastgroup
    digits = signed[signed.lastgroup]
    marks = "".join(mark for mark, reading in _READINGS.items() if reading.fullmatch(digits))
    return Numeral(digits, marks, signed.lastgroup, currency) if marks else None


def qualified(shape: str) -> Numeral | None:
    """The number in a cell that also has a unit, a bound or a footnote."""
    match = len(shape) < 40 and _QUALIFIED.fullmatch(shape.strip())
    return parse(match[1]) if match else None


def class_of(cell: str) -> str | None:
    """ "number", "date" or "address" for a cell that is a value and no label."""
    shape = shapes(cell.strip()[:64])
    if _DATE_OR_TIME.match(shape) and not parse(shape) or re.fullmatch(r"[09]{4}[-/][09]{2}", shape):
        return "date"
    if parse(shape.removesuffix("%")):
        return "number"
    return "address" if re.match(r"[^@\s]+@[^@\s]+\.\w|https?://", shape) else None
