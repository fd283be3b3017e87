"""Column names and object keys, which must be distinct where SQL and pandas let them repeat."""

from collections.abc import Sequence


def distinct(names: Sequence[str]) -> list[str]:
    """Keeps the first use of each name and numbers the later ones: id, id_2, id_3."""
    taken = set(names)
    if len(taken) == len(names):
        return list(names)
    last_number: dict[str, int] = {}
    renamed = []
    for name in names:
        if name not in last_number:
            last_number[name] = 1
            renamed.append(name)
            continue
        candidate = name
        while candidate in taken:
            last_number[name] += 1
            candidate = f"{name}_{last_number[name]}"
        taken.add(candidate)
        renamed.append(candidate)
    return renamed
