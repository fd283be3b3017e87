"""Long delimited files, which C splits and converts, read as they do with the csv module and Python alone."""

import collections
import importlib.util
import random
import warnings

import pandas as pd
import pytest

from runtime.readings import in_sqlite
from sluis.formats import delimited, footers, grid
from sluis.frames import dataframes
from sluis.languages import duckdb_views
from sluis.tables import cell_types, cells, numerals
from sluis.tables.columns import TextColumn
from sluis.tables.decoding import InputError

WORDS = [
    "Gent",
    "Malmö",
    "東京",
    "a b",
    " c",
    'say "hi"',
    "x,y;z",
    "one\ntwo",
    "one\r\ntwo\n",
    "None",
    "\x01",
]
KINDS = [
    lambda rng: str(rng.randrange(10 ** rng.randint(1, 18))),
    lambda rng: str(rng.randint(-999, 999)),
    lambda rng: str(rng.choice([2**63 - 1, -(2**63), 7, 0])),
    lambda rng: f"{rng.gauss(0, 900):.2f}",
    lambda rng: repr(rng.uniform(-1, 1) * 10 ** rng.randint(-8, 8)),
    lambda rng: f"{rng.gauss(0, 900):.2f}".replace(".", ","),
    lambda rng: f"${rng.uniform(0, 9000):,.2f}",
    lambda rng: f"({rng.uniform(0, 90):.2f}) €",
    lambda rng: f"{rng.randrange(99999):05}",
    lambda rng: f"{rng.randint(1, 28):02}/{rng.randint(1, 12):02}/2026",
    lambda rng: rng.choice(["True", "false"]),
    lambda rng: rng.choice(WORDS),
    lambda rng: rng.choice(WORDS) + str(rng.random()),
]
ODD_CELLS = [
    "",
    "NA",
    " n/a ",
    "..",
    "inf",
    "1e400",
    "\u00a05",
    " 5 ",
    "-0",
    "9" * 25,
    "0.1" + "2" * 20,
    "a\0b",
]
OPTIONS = [{}] * 6 + [
    {"exact": True},
    {"na_values": [".."]},
    {"quoting": 3},
    {"header": None},
    {"skipfooter": 0},
]


def written(rng, row, separator, quotes_all):
    def quoted(cell):
        is_quoted = quotes_all or set(cell) & set(f'{separator}"\r\n')
        return '"' + cell.replace('"', '""') + '"' if is_quoted else cell

    return (separator + " " * (separator == "|")).join(map(quoted, row))


def messy_file(rng):
    kinds, separator, quotes_all = (
        rng.choices(KINDS, k=rng.randint(1, 5)),
        rng.choice(",,;\t|"),
        rng.random() < 0.3,
    )
    rows = [[kind(rng) for kind in kinds] for _ in range(rng.randint(150, 400))]
    odd = rng.sample(ODD_CELLS, 2)
    for row in rng.sample(rows, rng.choice([0, 1, 40])):
        row[rng.randrange(len(row))] = rng.choice(odd)
    names = [f"name {at}" + '"' * (rng.random() < 0.1) for at in range(len(kinds))]
    lines = [written(rng, row, separator, quotes_all) for row in [names, *rows]]
    bare = separator.join("7" * len(kinds))
    mild = ["", " ", lines[0], separator.join("\u00a0" * len(kinds)), '""', "7", bare + separator]
    grave = [bare + separator + "7", '"7"7', '7"', f'{bare[:-1]}"7\n{bare}"', '"7']
    for line in rng.choices(mild, k=rng.choice([0, 2, 30])) + rng.choices(grave, k=rng.random() < 0.3):
        lines.insert(rng.randrange(110, len(lines)), line)
    if rng.random() < 0.3:
        columns = zip(*rows, strict=True)
        sums = [str(sum(map(int, each))) if all(map(str.isdecimal, each)) else "Total" for each in columns]
        lines.insert(rng.choice([1, len(lines)]), separator.join(sums))
    end = rng.choice(["\n", "\n", "\r\n", "\r"])
    return (end.join(lines) + rng.choice([end, "", f"{end}{end}Source: the books"])).encode()


def outcomes(source, options):
    def frame():
        found = source.df(**options)
        return repr((found.dtypes.to_dict(), [found[name].tolist() for name in found]))

    def arrow():
        found = source.arrow()
        found.validate(full=True)
        return found.schema, repr(found.to_pydict())

    readings = [frame, source.rows, lambda: in_sqlite(source)]
    for read in readings + [arrow] * bool(importlib.util.find_spec("pyarrow")):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                found = read()
            except InputError as error:
                found = str(error)
        yield found, [str(each.message) for each in caught]


def without_c(patch):
    def count_shapes(packed, _):
        return collections.Counter(numerals.shapes(cells.unpack(packed)).split("\0"))

    def texts(pa, column):
        return pa.chunked_array([list(column.values())], pa.large_string())

    def numbers(column, exact):
        values = list(column.values(exact=False))
        is_float = column.kind.missing and not (exact or column.kind.is_long)
        return pd.Series(values, dtype=float) if is_float else dataframes.from_values(values, exact)

    patch.setattr(delimited.Text, "take_block", lambda *_: None)
    patch.setattr(cell_types, "count_shapes", count_shapes)
    patch.setattr(TextColumn, "numbers", lambda *_: None)
    patch.setattr(TextColumn, "summary", lambda _: None)
    patch.setattr(dataframes, "_delimited_numbers", numbers)
    patch.setattr(dataframes.text_arrays, "texts", texts)


@pytest.mark.parametrize("seed", range(4))
def test_values_warnings_and_errors_are_those_of_the_plain_route(make_input, monkeypatch, seed):
    # Short files then have many blocks, and meet every seam between them.
    monkeypatch.setattr(grid, "_BATCH_ROWS", 16)
    monkeypatch.setattr(footers, "END_ROWS", 16)
    monkeypatch.setattr(grid, "_WORTHWHILE_ROWS", 4)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 700)
    monkeypatch.setattr(delimited, "_BLOCK_CELLS", 60)
    monkeypatch.setattr(delimited, "_LEAST_BLOCK_ROWS", 1)
    monkeypatch.setattr(cell_types.Tally.__init__, "__defaults__", (0, 48))
    rng, blocks, add_block = random.Random(seed), [], delimited.Text.add_block
    monkeypatch.setattr(
        delimited.Text, "add_block", lambda text, block: blocks.append(add_block(text, block))
    )
    for _ in range(15):
        content, options = messy_file(rng), rng.choice(OPTIONS)
        source = make_input(content)
        found = list(outcomes(source, options))
        with monkeypatch.context() as patch:
            without_c(patch)
            assert found == list(outcomes(source, options)), (content, options)
    assert len(blocks) > 100


def test_a_long_file_keeps_its_rows_and_loses_its_total(make_input):
    rows = [(f"é{at % 7}", at - 9000, at / 4) for at in range(30000)]
    lines = [
        "name;count;share",
        *(f'"{name}";{count};{share}'.replace(".", ",") for name, count, share in rows),
    ]
    lines.insert(20000, lines[0])
    total = f"Total;{sum(row[1] for row in rows)};"
    with pytest.warns(UserWarning, match="last row .* is the sum"):
        frame = make_input("\r\n".join([*lines, total])).df()
    assert list(frame.itertuples(index=False, name=None)) == rows
    with pytest.raises(InputError, match="line 30003 has 4 cells"):
        make_input("\n".join([*lines, "a;1;2;3", *lines[1:2000]])).df()
    with pytest.raises(InputError, match="line 30003 is malformed"):
        make_input("\n".join([*lines, '"a"b;1;2', *lines[1:2000]])).df()


def test_a_long_file_keeps_bytes_that_are_not_text(make_input):
    source = make_input(b"name,n\n" + b"a,1\n" * 5000 + b"\xff,2\n" + b"a,1\n" * 5000)
    frame = source.df(encoding_errors="surrogateescape")
    assert (frame.name[5000], frame.n.sum(), len(frame)) == ("\udcff", 10002, 10001)


def test_shapes_are_counted_as_python_writes_them():
    rng = random.Random(1)
    for _ in range(300):
        joined = "".join(rng.choices("0000159.,- aé\x01\ud800\0\0", k=rng.randrange(200)))
        expected = collections.Counter(numerals.shapes(joined).split("\0"))
        assert list(cells.count_shapes(cells.pack(joined), joined.count("\0") + 1).items()) == list(
            expected.items()
        )


@pytest.mark.pinned
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT sum(a) FROM t",
        "SELECT count(*) FROM t",
        "SELECT t FROM t WHERE a < 0",
        "BEGIN; CREATE TABLE u AS SELECT #4 FROM t; COMMIT; SELECT max(#1), (SELECT sum(#2) FROM t) FROM u",
        "SELECT t FROM t WHERE a % 7 = 0",
        "SELECT #2, #3, #4, #5 FROM t ORDER BY a DESC, 2",
        "SELECT count(*) FROM (FROM t UNION FROM t)",
        "SELECT count(*) FROM t NATURAL JOIN t AS u",
        "SELECT column_name, column_type FROM (DESCRIBE t)",
        "SELECT name, column_names FROM (SHOW ALL TABLES)",
    ],
)
def test_duckdb_gets_the_columns_that_a_script_does_not_name(query, monkeypatch, sql):
    rows = (f"{at % 40},{at % 3 or ''},{at / 4},é{at % 5},{at % 2 == 0}\n" for at in range(3000))
    file = ("csv", "a,b,c,d,e\n" + "".join(rows))
    expected = query(sql, "duckdb", t=file)
    monkeypatch.setattr(duckdb_views, "_LEAST_ROWS", 1)
    assert query(sql, "duckdb", t=file) == expected
