"""Generates the demo's database: two years of a kitchenware web shop. Every run gives the same rows."""

import sqlite3
from contextlib import closing
from datetime import date, datetime, timedelta
from pathlib import Path
from random import Random
from typing import NamedTuple

from rates_api import PER_EURO

SEED = 20240101
NEW_CUSTOMER_SHARE = 0.3
ORDER_COUNT = 20_000
FIRST_DAY = date(2024, 1, 1)
DAY_COUNT = 731

SCHEMA = """
CREATE TABLE customers (
    id INTEGER PRIMARY KEY, email TEXT NOT NULL, country TEXT NOT NULL, signed_up_on TEXT NOT NULL);
CREATE TABLE products (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, category TEXT NOT NULL, price_eur REAL NOT NULL);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL REFERENCES customers, placed_at TEXT NOT NULL,
    currency TEXT NOT NULL, status TEXT NOT NULL, coupon TEXT);
CREATE TABLE order_lines (
    order_id INTEGER NOT NULL REFERENCES orders, product_id INTEGER NOT NULL REFERENCES products,
    quantity INTEGER NOT NULL, unit_price REAL NOT NULL, PRIMARY KEY (order_id, product_id));
CREATE TABLE staff (id INTEGER PRIMARY KEY, role TEXT NOT NULL, salary_eur INTEGER NOT NULL);
"""


class Market(NamedTuple):
    country: str
    currency: str
    share: int


class Product(NamedTuple):
    id: int
    name: str
    category: str
    price_eur: float


MARKETS = [
    Market("Germany", "EUR", 22),
    Market("Netherlands", "EUR", 18),
    Market("United States", "USD", 15),
    Market("United Kingdom", "GBP", 12),
    Market("France", "EUR", 10),
    Market("Japan", "JPY", 7),
    Market("Sweden", "SEK", 5),
    Market("Switzerland", "CHF", 4),
    Market("Canada", "CAD", 4),
    Market("Poland", "PLN", 3),
]
CATALOGUE = {
    "Cookware": {"Cast-iron skillet": 49.0, "Dutch oven": 139.0, "Saucepan": 59.0, "Wok": 44.0},
    "Knives": {"Chef's knife": 89.0, "Bread knife": 45.0, "Paring knife": 24.0, "Whetstone": 32.0},
    "Coffee": {"Burr grinder": 119.0, "Moka pot": 29.0, "Kettle": 64.0, "Paper filters": 4.5},
    "Baking": {"Loaf tin": 14.0, "Rolling pin": 19.0, "Scales": 27.0, "Crème brûlée torch": 22.0},
}
SALARIES_EUR = {"Buyer": 52_000, "Developer": 68_000, "Packer": 31_000, "Support": 36_000}
STATUS_SHARES = {"paid": 92, "refunded": 5, "cancelled": 3}
COUPON_DISCOUNTS = {"WELCOME10": 0.10, "SEASON20": 0.20}


def make_products() -> list[Product]:
    listed = [
        (name, category, price) for category, items in CATALOGUE.items() for name, price in items.items()
    ]
    return [Product(number, *fields) for number, fields in enumerate(listed, 1)]


def make_order_times(random: Random) -> list[datetime]:
    """The shop grows, is busiest before the holidays, and sells most in the evening."""
    days = [FIRST_DAY + timedelta(offset) for offset in range(DAY_COUNT)]
    weights = [(1 + offset / DAY_COUNT) * (1.7 if day.month >= 11 else 1) for offset, day in enumerate(days)]
    return sorted(
        datetime(day.year, day.month, day.day) + timedelta(seconds=int(random.triangular(6, 24, 20) * 3600))
        for day in random.choices(days, weights, k=ORDER_COUNT)
    )


class Generator:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self.random = Random(SEED)
        self.products = make_products()
        self.customer_markets: list[Market] = []

    def fill(self) -> None:
        self.database.executescript(SCHEMA)
        self.database.executemany("INSERT INTO products VALUES (?, ?, ?, ?)", self.products)
        self.database.executemany("INSERT INTO staff (role, salary_eur) VALUES (?, ?)", SALARIES_EUR.items())
        for order_id, placed_at in enumerate(make_order_times(self.random), 1):
            self.add_order(order_id, placed_at)

    def pick_customer(self, day: date) -> int:
        """One who has ordered before, or a new one."""
        known = len(self.customer_markets)
        if known > 100 and self.random.random() > NEW_CUSTOMER_SHARE:
            return self.random.randint(1, known)
        (market,) = self.random.choices(MARKETS, [market.share for market in MARKETS])
        self.customer_markets.append(market)
        row = (known + 1, f"customer{known + 1}@example.com", market.country, day.isoformat())
        self.database.execute("INSERT INTO customers VALUES (?, ?, ?, ?)", row)
        return known + 1

    def add_order(self, order_id: int, placed_at: datetime) -> None:
        customer_id = self.pick_customer(placed_at.date())
        currency = self.customer_markets[customer_id - 1].currency
        (status,) = self.random.choices(list(STATUS_SHARES), list(STATUS_SHARES.values()))
        coupon = self.random.choice(list(COUPON_DISCOUNTS)) if self.random.random() < 0.15 else None
        row = (order_id, customer_id, placed_at.isoformat(" "), currency, status, coupon)
        self.database.execute("INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?)", row)

        price_factor = PER_EURO[currency] * (1 - COUPON_DISCOUNTS[coupon] if coupon else 1)
        for product in self.random.sample(self.products, self.random.choice([1, 1, 1, 2, 2, 3, 4])):
            quantity = self.random.randint(1, 4) if product.price_eur < 20 else 1
            price = round(product.price_eur * price_factor, 0 if currency == "JPY" else 2)
            line = (order_id, product.id, quantity, price)
            self.database.execute("INSERT INTO order_lines VALUES (?, ?, ?, ?)", line)


def generate(path: Path) -> None:
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        Generator(database).fill()
