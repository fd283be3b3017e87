"""The rows of a DuckDB relation, as exact Python values.

DuckDB's own conversion makes a month 30 days and infinity the year 9999, drops nanoseconds, and before
version 2 needs pytz for a time zone. So those types are fetched as text, and read here.
"""

import datetime
import re
import warnings
from collections.abc import Callable
from typing import Any

from sluis.base.names import distinct
from sluis.output import iso8601

_Reader = Callable[[Any], Any]
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d)(?:\.(\d+))?(?:([+-]\d\d)(:.*)?)?")
_CLOCK = re.compile(r"(-?)(\d+):(\d+):(\d+)(?:\.(\d+))?")


def rows(relation: Any) -> list[dict[str, Any]]:
    names = distinct(relation.columns)
    plans = [_plan(kind) for kind in relation.types]
    if any(read for _, read in plans):
        casts = [f"CAST(#{n} AS {sql})" if read else f"#{n}" for n, (sql, read) in enumerate(plans, 1)]
        relation = relation.project(", ".join(f"{cast} AS c{n}" for n, cast in enumerate(casts)))
    records = [dict(zip(names, row, strict=True)) for row in relation.fetchall()]
    for name, (_, read) in zip(names, plans, strict=True):
        for record in records if read else ():
            record[name] = _apply(read, record[name])
    return records


def pending_rows(connection: Any) -> list[dict[str, Any]]:
    """The rows that execute() left. They can't be cast any more, but Arrow takes them out unchanged."""
    names = distinct([column[0] for column in connection.description])
    if not any(_plan(column[1])[1] for column in connection.description):
        return [dict(zip(names, row, strict=True)) for row in connection.fetchall()]
    # A statement on the connection itself would discard the rows.
    with connection.cursor() as cursor, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Arrow output")
        (usual,) = cursor.execute("SELECT current_setting('arrow_lossless_conversion')").fetchall()[0]
        cursor.execute("SET GLOBAL arrow_lossless_conversion = true").fetchall()
        try:
            table = connection.to_arrow_table()
        finally:
            cursor.execute(f"SET GLOBAL arrow_lossless_conversion = {usual}").fetchall()
    if table is None:
        return []
    found = rows(connection.from_arrow(table.rename_columns([f"c{at}" for at in range(len(names))])))
    return [dict(zip(names, record.values(), strict=True)) for record in found]


def _apply(read: _Reader | None, value: Any) -> Any:
    return value if read is None or value is None else read(value)


def _plan(kind: Any) -> tuple[str, _Reader | None]:
    """The type to fetch, and what reads its values. A type that needs no reader is fetched as it is."""
    if kind.id in _READERS or kind.id.startswith("timestamp"):
        return "VARCHAR", _READERS.get(kind.id, _moment)
    if kind.id in ("list", "array"):
        sql, read = _plan(kind.children[0][1])
        if read:
            return f"{sql}[]", lambda items: [_apply(read, item) for item in items]
    elif kind.id == "map":
        (key_sql, read_key), (sql, read) = (_plan(child) for _, child in kind.children)
        if (read_key or read) and kind.children[0][1].id not in ("list", "array", "map", "struct"):
            return f"MAP({key_sql}, {sql})", lambda entries: {
                _apply(read_key, key): _apply(read, value) for key, value in entries.items()
            }
    elif kind.id == "struct":
        plans = {name: _plan(child) for name, child in kind.children}
        if any(read for _, read in plans.values()) and "" not in plans:
            fields = ", ".join('"{}" {}'.format(name.replace('"', '""'), plans[name][0]) for name in plans)
            return f"STRUCT({fields})", lambda struct: {
                name: _apply(plans[name][1], value) for name, value in struct.items()
            }
    return str(kind), None


def _date(text: str) -> datetime.date | str:
    """What Python's types can't hold stays text, here and below."""
    try:
        return datetime.date.fromisoformat(text)
    except ValueError:
        return text


def _moment(text: str) -> datetime.datetime | str:
    if not (match := _MOMENT.fullmatch(text)):
        return text
    day, clock, fraction, zone_hours, zone_rest = match.groups("")
    zone = zone_hours and zone_hours + (zone_rest or ":00")
    if len(fraction) > 6:
        return f"{day}T{clock}.{fraction:0<9}{zone}"
    return datetime.datetime.fromisoformat(f"{day}T{clock}.{fraction:0<6}{zone}")


def _interval(text: str) -> datetime.timedelta | str:
    counts = {unit: int(count) for count, unit in re.findall(r"(-?\d+) (year|month|day)", text)}
    months, days, microseconds = 12 * counts.get("year", 0) + counts.get("month", 0), counts.get("day", 0), 0
    if clock := _CLOCK.search(text):
        sign, hours, minutes, seconds, fraction = clock.groups("")
        microseconds = int(f"{sign}{int(hours) * 3600 + int(minutes) * 60 + int(seconds)}{fraction:0<6}")
    if months or abs(days) >= datetime.timedelta.max.days // 2:
        return iso8601.interval(months, days, 1000 * microseconds)
    return datetime.timedelta(days=days, microseconds=microseconds)


_READERS: dict[str, _Reader] = {
    "date": _date,
    "interval": _interval,
    "time_ns": str,
    "bignum": int,
    "varint": int,
}
