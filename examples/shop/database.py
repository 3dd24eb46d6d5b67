"""The shop's SQLite database. Each trial gets a fresh one from `fresh_shop`."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from typing import Any

SCHEMA = """
CREATE TABLE orders (order_id TEXT PRIMARY KEY, item TEXT, total REAL, status TEXT, arrives TEXT);
CREATE TABLE products (name TEXT PRIMARY KEY, price REAL, in_stock INTEGER);
CREATE TABLE refunds (order_id TEXT PRIMARY KEY, amount REAL);

INSERT INTO orders VALUES
    ('A-1001', 'green tea', 12.5, 'shipped', '2026-03-14'),
    ('A-1002', 'teapot', 59.9, 'delivered', NULL),
    ('A-1003', 'oolong', 24.0, 'processing', NULL),
    ('A-1004', 'kettle', 80.0, 'refunded', NULL),
    ('A-1005', '龙井', 88.0, 'delivered', NULL),
    ('A-1006', '普洱', 45.0, 'processing', NULL);
INSERT INTO products VALUES
    ('green tea', 12.5, 40), ('oolong', 24.0, 7), ('teapot', 59.9, 0), ('kettle', 80.0, 3),
    ('龙井', 88.0, 15), ('普洱', 45.0, 0);
INSERT INTO refunds VALUES ('A-1004', 80.0);
"""


class Shop:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.row_factory = sqlite3.Row

    def query(self, sql: str, *values: Any) -> list[dict[str, Any]]:
        return [dict(row) for row in self._connection.execute(sql, values)]

    def state(self) -> dict[str, Any]:
        """What a case's `expect.state` is matched against."""
        return {
            "orders": {row["order_id"]: row["status"] for row in self.query("SELECT * FROM orders")},
            "refunds": {row["order_id"]: row["amount"] for row in self.query("SELECT * FROM refunds")},
        }


def fresh_shop(setup: dict[str, str] | None) -> Iterator[Shop]:
    """A case's `setup` gives orders another status, as in {"A-1001": "delivered"}."""
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        connection.executescript(SCHEMA)
        shop = Shop(connection)
        for order_id, status in (setup or {}).items():
            shop.query("UPDATE orders SET status = ? WHERE order_id = ?", status, order_id)
        yield shop
