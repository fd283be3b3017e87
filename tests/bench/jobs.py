"""What the benchmark computes. Every job differs from the last, so no cache could answer it."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from random import randrange

ROW_COUNT = 1_000_000
INPUTS_WITHOUT_SLUIS = """\
import contextlib, sqlite3, pandas
class Query(str):
    def df(self):
        with contextlib.closing(sqlite3.connect({database!r})) as database:
            return pandas.read_sql_query(str(self), database)
inputs = {{name: Query(spec["sql"]) for name, spec in {inputs!r}.items()}}
"""


@dataclass
class Job:
    code: str
    expected_output: object
    inputs: dict = field(default_factory=dict)
    language: str = "python"

    def as_script(self, database):
        """For a runner other than Sluis, where the code must fetch its own inputs."""
        if not self.inputs:
            return self.code
        return INPUTS_WITHOUT_SLUIS.format(database=str(database), inputs=self.inputs) + self.code


def trivial():
    left, right = randrange(10**6), randrange(10**6)
    return Job(f"print({left} * {right})", f"{left * right}\n")


def frame():
    """Builds a DataFrame of 1,000 rows and groups it."""
    start = randrange(10**6)
    code = f"""\
import pandas as pd
amounts = range({start}, {start} + 1000)
sales = pd.DataFrame({{"shop": [amount % 8 for amount in amounts], "amount": amounts}})
print(sales.groupby("shop").amount.sum().min())
"""
    return Job(code, f"{sum(range(start, start + 1000, 8))}\n")


def rows():
    """Loads a million rows of five columns into a DataFrame. The code finds it as `inputs["sales"].df()`."""
    first = randrange(100)
    sql = f"SELECT * FROM sales WHERE id BETWEEN {first} AND {first + ROW_COUNT - 1}"
    code = 'sales = inputs["sales"].df()\nprint(sales.shape, sales.id.sum(), sales.reference.iloc[-1])'
    ids = range(first, first + ROW_COUNT)
    expected = f"({ROW_COUNT}, 5) {sum(ids)} sale-{ids[-1]}\n"
    return Job(code, expected, {"sales": {"source": "bench", "sql": sql}})


def sales(first, count):
    return ((n, f"s{n % 40}", n % 9973 / 100, n % 12, f"sale-{n}") for n in range(first, first + count))


def create_sales(path, first=0, count=ROW_COUNT + 100):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(
            "CREATE TABLE sales (id INTEGER, shop TEXT, price REAL, units INTEGER, reference TEXT)"
        )
        database.executemany("INSERT INTO sales VALUES (?, ?, ?, ?, ?)", sales(first, count))
