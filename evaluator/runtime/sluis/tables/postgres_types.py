"""Gives PostgreSQL's values their Python types.

The gateway stores integers, booleans, floats and bytea as such, and the rest as the server prints it: in ISO
style, with a timestamptz moved to UTC. A value that Python's type can't hold, such as a date BC, stays that
text.

MySQL's values come under the same names, and two more. A `uint8` is an integer, or its digits past int64. A
`duration` is a TIME, such as -838:59:59.
"""

import datetime
import functools
import json
import math
import re
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any

Converter = Callable[[Any], Any]
Chooser = Callable[[str], Converter | None]

FLOATS = ("float4", "float8")
INFINITIES = {"Infinity": math.inf, "-Infinity": -math.inf}

_INTEGERS = ("int2", "int4", "int8", "oid", "uint8")
_PREFIX = "postgres:"
_FRACTION = re.compile(r"\.\d{1,5}(?!\d)")
_ZONE_IN_HOURS = re.compile(r":\d\d:\d\d(?:\.\d+)?[-+]\d\d\Z")
_DAYS_AND_TIME = re.compile(r"P(?:(-?\d+)D)?(?:T(?:(-?\d+)H)?(?:(-?\d+)M)?(?:(-?)(\d+)(?:\.(\d+))?S)?)?")
_ARRAY_TOKEN = re.compile(r'[{}]|"[^"\\]*(?:\\.[^"\\]*)*"|[^{},]+', re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_LONGEST_INT = 4300  # Python refuses to read more digits


def name_in(declared_type: str) -> str | None:
    return declared_type[len(_PREFIX) :] if declared_type.startswith(_PREFIX) else None


def _with_zone_minutes(text: str) -> str:
    return text + ":00" if _ZONE_IN_HOURS.search(text) else text


def _iso_reader(parse: Converter) -> Converter:
    def read(text: str) -> Any:
        # Python 3.10 takes only full fractions and zones.
        for spell in (str, _in_full):
            try:
                return text if text.startswith("24:") else parse(spell(text))
            except ValueError:
                continue
        return text

    return read


def _in_full(text: str) -> str:
    return _FRACTION.sub(lambda fraction: fraction[0].ljust(7, "0"), _with_zone_minutes(text))


def _interval(text: str) -> datetime.timedelta | str:
    """A month has no fixed length, so an interval with months stays ISO 8601 text."""
    match = _DAYS_AND_TIME.fullmatch(text)
    if not match:
        return text
    days, hours, minutes, sign, seconds, fraction = match.groups("0")
    microseconds = int(seconds + fraction.ljust(6, "0")) * (-1 if sign == "-" else 1)
    try:
        return datetime.timedelta(int(days), 0, microseconds, 0, int(minutes), int(hours))
    except OverflowError:
        return text


def _duration(text: str) -> datetime.timedelta:
    hours, minutes, seconds = text.lstrip("-").split(":")
    length = datetime.timedelta(hours=int(hours), minutes=int(minutes), seconds=float(seconds))
    return -length if text.startswith("-") else length


def _money(scale: int, text: str) -> Decimal:
    """In any locale, the digits are the amount in its smallest unit. The type's name has the scale."""
    return Decimal(f"{'-' if re.search('[-(−]', text) else ''}{re.sub('[^0-9]', '', text)}E-{scale}")


def _json_real(text: str) -> float | Decimal:
    real, exact = float(text), Decimal(text)
    return real if Decimal(repr(real)) == exact else exact


def _json_integer(text: str) -> int | Decimal:
    return int(text) if len(text) <= _LONGEST_INT else Decimal(text)


def _array(convert: Converter, text: str) -> Any:
    """One that doesn't start at index 1, such as [0:1]={7,8}, stays text."""
    if not text.startswith("{"):
        return text
    open_lists: list[list[Any]] = [[]]
    for token in _ARRAY_TOKEN.findall(text):
        if token == "{":
            open_lists.append([])
        elif token == "}":
            closed = open_lists.pop()
            open_lists[-1].append(closed)
        elif token.startswith('"'):
            open_lists[-1].append(convert(_ESCAPE.sub(r"\1", token[1:-1])))
        else:
            open_lists[-1].append(None if token == "NULL" else convert(token))
    return open_lists[0][0]


_json = json.JSONDecoder(parse_float=_json_real, parse_int=_json_integer).decode
_FROM_CELL: dict[str, Converter] = {
    "bool": bool,
    "numeric": Decimal,
    "date": _iso_reader(datetime.date.fromisoformat),
    "interval": _interval,
    "duration": _duration,
    "uint8": int,
    **dict.fromkeys(("time", "timetz"), _iso_reader(datetime.time.fromisoformat)),
    **dict.fromkeys(("timestamp", "timestamptz"), _iso_reader(datetime.datetime.fromisoformat)),
    **dict.fromkeys(("json", "jsonb"), _json),
    **{f"money{scale}": functools.partial(_money, scale) for scale in range(11)},
}
# In an array, every item is text.
_FROM_ITEM: dict[str, Converter] = {
    **_FROM_CELL,
    **dict.fromkeys(_INTEGERS, int),
    **dict.fromkeys(FLOATS, float),
    "bool": lambda text: text == "t",
    "bytea": lambda text: bytes.fromhex(text[2:]),
}


def to_python(name: str) -> Converter | None:
    if name.endswith("[]"):
        return functools.partial(_array, _FROM_ITEM.get(name[:-2], str))
    return _FROM_CELL.get(name)


def python_type(name: str | None) -> type | None:
    if name is None:
        return None
    if name == "numeric" or re.fullmatch(r"money\d+", name):
        return Decimal
    known = {"bool": bool, "bytea": bytes, "date": datetime.date, "interval": datetime.timedelta}
    known |= {
        "timestamp": datetime.datetime,
        "timestamptz": datetime.datetime,
        "duration": datetime.timedelta,
    }
    return int if name in _INTEGERS else float if name in FLOATS else known.get(name, str)


def to_csv(name: str) -> Converter | None:
    if re.fullmatch(r"money\d+", name):
        return lambda text: str(_FROM_CELL[name](text))
    return ("false", "true").__getitem__ if name == "bool" else None


def to_sqlite(name: str) -> Converter | None:
    if name in FLOATS:
        # SQLite would store NULL.
        return lambda real: "NaN" if math.isnan(real) else real
    if name == "duration":
        # As text, -838:59:59 would sort after -00:00:01.
        return lambda text: _duration(text).total_seconds()
    # Its date functions need a zone's minutes.
    return (
        _with_zone_minutes if name in ("timestamptz", "timetz") else None if name == "bool" else to_csv(name)
    )


def fits_a_double(numeric: str) -> bool:
    """Any 15 digits do."""
    digits = numeric.rstrip("0") if "." in numeric else numeric
    digits = digits.lstrip("-").replace(".", "")
    return len(digits) <= 15 and digits.isdigit()


def _decimal_order(text: str) -> tuple[bool, Decimal | str]:
    """NaN comes after every number, as it does in PostgreSQL."""
    try:
        number = Decimal(text)
    except InvalidOperation:
        return True, text
    return (True, text) if number.is_nan() else (False, number)


def compare_decimals(left: str, right: str) -> int:
    first, second = _decimal_order(left), _decimal_order(right)
    return (first > second) - (first < second)
