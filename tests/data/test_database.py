import sqlite3
import subprocess
import traceback
from contextlib import closing

import pytest

from tests.support.cli import WHYREC
from tests.support.databases import PASSWORD, mariadb, postgresql
from tests.support.datasets import everything, load
from whyrec.errors import DataError
from whyrec.training.data.load import load_dataset
from whyrec.training.data.options import ReadOptions

USER = "6f1e0b0a-0000-4000-8000-000000000001"
SCRIPT = f"""
CREATE TABLE orders (id INTEGER, customer_id {{uuid}}, status VARCHAR(20), created_at {{time}});
CREATE TABLE order_lines (order_id INTEGER, product_id BIGINT, quantity INTEGER);
CREATE TABLE products (id BIGINT, name VARCHAR(20), price DECIMAL(6, 2), in_stock BOOLEAN);
INSERT INTO orders VALUES (1, '{USER}', 'paid', '2024-01-31 10:00:00'), (2, '{USER}', 'failed', NULL);
INSERT INTO order_lines VALUES (1, 9007199254740993, 2), (1, 2, 1), (2, 3, 1);
INSERT INTO products VALUES (9007199254740993, 'Mug', 4.50, TRUE), (2, 'Cap', 9, FALSE);
"""  # noqa: E501
QUERY = (
    "SELECT customer_id, product_id, created_at, quantity FROM orders "
    "JOIN order_lines ON order_id = id WHERE status = 'paid';"
)
FILES = {
    "orders.csv": "customer_id,product_id,created_at\n"
    + "".join(f"{USER},{item},2024-01-31 10:00:00\n" for item in (9007199254740993, 2)),
    "products.csv": "id,name,price,in_stock\n9007199254740993,Mug,4.5,yes\n2,Cap,9,no\n",
}


@pytest.fixture(scope="module", params=["postgresql", "mysql", "sqlite"])
def url(request, tmp_path_factory):
    if request.param == "sqlite":
        path = tmp_path_factory.mktemp("sqlite") / "shop.db"
        with closing(sqlite3.connect(path)) as database:
            database.executescript(SCRIPT.format(uuid="TEXT", time="DATETIME"))
        yield f"sqlite://{path}"
    elif request.param == "mysql":
        with mariadb(SCRIPT.format(uuid="CHAR(36)", time="DATETIME")) as url:
            yield url
    else:
        with postgresql(SCRIPT.format(uuid="UUID", time="TIMESTAMP")) as url:
            yield url


def test_tables_and_queries_read_as_files_do(tmp_path, url):
    expected = everything(load(tmp_path, FILES))
    for options in (
        ReadOptions(interactions=QUERY, items="products"),
        ReadOptions(interactions=["orders", "order_lines"], items=tmp_path / "products.csv"),
    ):
        dataset = load_dataset(url, options)
        assert everything(dataset) == expected
        assert "s3cr" not in dataset.summary.model_dump_json() + options.model_dump_json()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "order_lines, orders, products.*--interactions order_lines --interactions orders"),
        ({"interactions": "SELECT nope FROM orders"}, "nope"),
        ({"interactions": "ordres"}, "ordres"),
        ({"interactions": "products"}, r"\(products\): no user"),
    ],
)
def test_an_error_names_its_cause_and_never_the_password(url, flags, message):
    with pytest.raises(DataError, match=message) as raised:
        load_dataset(url, ReadOptions.of(flags))
    assert "s3cr" not in "".join(traceback.format_exception(raised.value))


def test_no_password_reaches_the_output_or_the_model(tmp_path):
    script = (
        "CREATE TABLE events AS SELECT n % 7 AS user_id, n % 11 AS item_id, 'a'::tsvector AS t, "
        "'1 day'::interval AS wait FROM generate_series(1, 40) n;"
    )
    with postgresql(script) as url:
        train = [WHYREC, "train", url, "--models", "none", "--out", tmp_path, "--interactions"]
        trained = subprocess.run([*train, "events"], capture_output=True, check=True)
        wrong = [WHYREC, "check", f"{url}?sslmode=nope", "--interactions", "events"]
        refused = subprocess.run(wrong, capture_output=True, check=False)
    assert b"Cannot read postgresql://127.0.0.1" in refused.stderr
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert any(b'"interactions"' in content for content in stored)
    for content in (trained.stdout, trained.stderr, refused.stdout, refused.stderr, *stored):
        assert PASSWORD[:4].encode() not in content
