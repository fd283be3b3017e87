"""Cells whose shapes mislead: versions that look like fractions, and the code NA, which looks missing."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from sluis.tables.cell_types import ADD, COMPARE, ORDER, Doubt, Kind, Tally

MAY_BE_A_CODE = Doubt(
    "has NA among codes, where it may be one too, such as that of Namibia",
    frozenset({ADD}),
    remedy="If it means missing, list it in na_values=.",
)
_MAY_BE_VERSIONS = Doubt(
    "may hold versions, of which 1.10 and 1.1 are two",
    frozenset({ORDER, COMPARE}),
    remedy="Pass dtype= with float or str for it.",
)
_VERSION_SHAPE = re.compile(r"(?:0|9[09]*)(?:\.(0|9[09]{0,2}))?")
_VERSION_NAMES = {"version", "versions", "ver", "versie", "versión", "release", "firmware"}
_AMOUNT_NAMES = {
    *("price", "prices", "amount", "cost", "costs", "fee", "total", "subtotal", "tax", "discount", "balance"),
    *("paid", "revenue", "sales", "salary", "rate", "weight", "height", "length", "width", "distance"),
    *("eur", "usd", "gbp", "preis", "betrag", "prijs", "bedrag", "prix", "montant", "precio", "importe"),
}
_PLACE_NAMES = {"country", "land", "iso", "code", "region", "continent"}


def reconsider(kind: Kind, tally: Tally, name: Any, cells: Callable[[], Iterable[Any]]) -> Kind:
    """The column's kind, given its name and the `cells` as they are written."""
    if kind.type is float and _may_be_versions(tally, name, cells):
        return Kind(str, kind.missing, _MAY_BE_VERSIONS)
    is_open = kind.type in (str, None) and tally.rules.markers_need_proof
    if (
        is_open
        and "NA" in kind.missing
        and _has_codes_like_na(tally.shapes.keys() - kind.missing, name)
        and "NA" in cells()
    ):
        return Kind(str, kind.missing - {"NA"}, MAY_BE_A_CODE)
    return kind


def _words_of(name: Any) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", str(name)).lower())


def _may_be_versions(tally: Tally, name: Any, cells: Callable[[], Iterable[Any]]) -> bool:
    """A program writes every fraction with as many decimals, or none with a last 0."""
    shapes = [shape.strip() for shape in tally.shapes if re.search("[09]", shape)]
    if not any(re.search(r"\.[09]+0\Z", shape) for shape in shapes):
        return False
    if _VERSION_NAMES.intersection(_words_of(name)[-1:]):
        return True
    if _AMOUNT_NAMES.intersection(_words_of(name)[-1:]):
        return False
    # No version is like 1.05, -1.5 or $1.50.
    matches = list(map(_VERSION_SHAPE.fullmatch, shapes))
    if not all(matches) or len({len(match[1]) for match in matches if match and match[1]}) < 2:
        return False
    found = {cell.strip() for cell in cells() if type(cell) is str and "." in cell}
    return any(
        cell[:-1] in found or cell.endswith(".10") and f"{cell[:-2]}9" in found
        for cell in found
        if cell[-1] == "0" and cell[-2] != "."
    )


def _has_codes_like_na(shapes: Iterable[str], name: Any) -> bool:
    """Such as DE and FR, or EMEA and APAC. With no other words, only the column's name can tell."""
    words = {shape.strip() for shape in shapes if re.search(r"\w", shape)}
    if not all(re.fullmatch("[A-Z]{2,5}", word) for word in words):
        return False
    has_pairs = any(len(word) == 2 for word in words) and not words <= {"YES", "NO", "OK", "ON", "OFF"}
    return has_pairs or bool(words & {"EMEA", "APAC", "LATAM"} or _PLACE_NAMES.intersection(_words_of(name)))
