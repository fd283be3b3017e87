"""Ordinary pandas work on 1,000 random rows. Plain Python works out each answer."""

from collections import Counter
from datetime import date, timedelta
from random import randrange

from bench import jobs
from bench.jobs import Job

ROWS, SHOPS, MODULUS = 1000, 8, 10007


def random_sales():
    """Code that makes the DataFrame `sales`, and its rows as (id, shop, amount)."""
    step, offset = randrange(1, MODULUS), randrange(10**6)
    code = f"""\
import pandas as pd
sales = pd.DataFrame({{"id": range({ROWS})}})
sales["shop"] = sales.id % {SHOPS}
sales["amount"] = sales.id * {step} % {MODULUS} + {offset}
"""
    return code, [(n, n % SHOPS, n * step % MODULUS + offset) for n in range(ROWS)]


def totals(pairs):
    """The sum for each key, in the keys' order."""
    sums = Counter()
    for key, amount in pairs:
        sums[key] += amount
    return [sums[key] for key in sorted(sums)]


def merge():
    code, sales = random_sales()
    regions = [("north", "east", "south")[randrange(3)] for _ in range(SHOPS)]
    code += f"""\
shops = pd.DataFrame({{"shop": range({SHOPS}), "region": {regions}}})
print(sales.merge(shops, on="shop", how="left").groupby("region").amount.sum().tolist())
"""
    return Job(code, f"{totals((regions[shop], amount) for _, shop, amount in sales)}\n")


def pivot():
    code, sales = random_sales()
    code += """\
sales["quarter"] = sales.id // 250
table = sales.pivot_table(index="shop", columns="quarter", values="amount", aggfunc="sum")
print(table.to_numpy().ravel().tolist())
"""
    return Job(code, f"{totals(((shop, n // 250), amount) for n, shop, amount in sales)}\n")


def strings():
    code, sales = random_sales()
    code += """\
labels = " Shop-" + sales.shop.astype(str) + "/" + sales.amount.astype(str)
labels = labels.str.strip().str.lower().str.replace("-", " ")
amounts = labels[labels.str.contains("shop [0-3]")].str.extract(r"/(\\d+)")[0]
print(amounts.astype(int).sum(), labels.str.len().sum())
"""
    total = sum(amount for _, shop, amount in sales if shop <= 3)
    return Job(code, f"{total} {sum(len(f'shop {shop}/{amount}') for _, shop, amount in sales)}\n")


def dates():
    code, sales = random_sales()
    first = date(2000, 1, 1) + timedelta(randrange(9000))
    code += f"""\
sales["day"] = pd.to_datetime("{first}") + pd.to_timedelta(sales.id, unit="D")
weekdays = sales[sales.day.dt.day_of_week < 5]
print(weekdays.set_index("day").amount.resample("MS").sum().loc[lambda sums: sums > 0].tolist())
"""
    days = ((first + timedelta(n), amount) for n, _, amount in sales)
    months = totals(((day.year, day.month), amount) for day, amount in days if day.weekday() < 5)
    return Job(code, f"{[total for total in months if total > 0]}\n")


def chart():
    """The answer has the bars' heights, and the size that the PNG's header gives."""
    code, sales = random_sales()
    code += """\
import io, struct
import matplotlib.pyplot as plt
figure, axes = plt.subplots(figsize=(6, 4), dpi=100)
sales.groupby("shop").amount.sum().plot.bar(ax=axes, title="Sales by shop")
png = io.BytesIO()
figure.savefig(png, format="png")
plt.close(figure)
print([int(bar.get_height()) for bar in axes.patches], struct.unpack(">II", png.getvalue()[16:24]))
"""
    return Job(code, f"{totals((shop, amount) for _, shop, amount in sales)} (600, 400)\n")


def sql():
    first = randrange(jobs.ROW_COUNT - ROWS)
    query = f"SELECT * FROM sales WHERE rowid > {first} LIMIT {ROWS}"
    code = 'sales = inputs["sales"].df()\nprint(sales[sales.units > 2].groupby("shop").id.sum().tolist())'
    expected = totals((shop, n) for n, shop, _, units, _ in jobs.sales(first, ROWS) if units > 2)
    return Job(code, f"{expected}\n", {"sales": {"source": "bench", "sql": query}})


# A template rehearses nothing like these three.
def windows():
    code, sales = random_sales()
    code += (
        "print(int(sales.amount.rolling(7).sum().max()), int(sales.amount.expanding().max().diff().sum()))"
    )
    amounts = [amount for _, _, amount in sales]
    best_week = max(sum(amounts[at : at + 7]) for at in range(ROWS - 6))
    return Job(code, f"{best_week} {max(amounts) - amounts[0]}\n")


def bins():
    code, sales = random_sales()
    code += """\
bands = pd.cut(sales.id, range(0, 1001, 250), right=False)
counts = pd.crosstab(bands, sales.amount % 2)
print(counts.iloc[:, 0].tolist(), int(sales.amount.rank(method="first").iloc[0]))
"""
    parity = min(amount % 2 for _, _, amount in sales)
    counts = totals((n // 250, amount % 2 == parity) for n, _, amount in sales)
    return Job(code, f"{counts} {1 + sum(amount < sales[0][2] for _, _, amount in sales)}\n")


def matrices():
    code, sales = random_sales()
    code += """\
import numpy as np
design = np.column_stack([np.ones(len(sales)), sales.melt(value_vars=["amount"]).value - sales.amount.min()])
print(round(np.linalg.lstsq(design, 3 * sales.amount.to_numpy(), rcond=None)[0][0]))
"""
    return Job(code, f"{3 * min(amount for _, _, amount in sales)}\n")
