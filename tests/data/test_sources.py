"""Tables in folders, parts, frames and graphs."""

import gzip
import io
import uuid
import zipfile

import fsspec
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from tests.support.datasets import everything, facts, feedback, load
from whyrec.errors import DataError
from whyrec.feedback import TYPE_NAMES
from whyrec.training.data.load import load_dataset
from whyrec.training.data.options import ReadOptions

EVENTS = pl.DataFrame(
    {
        "user": ["u", "u", "v", "w"],
        "item": ["a", "b", "a", "c"],
        "event": ["view"] * 2 + ["buy"] * 2,
    }
)


def parquet(frame):
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def read(data, **options):
    return load_dataset(data, ReadOptions.of(options))


def tables(dataset):
    return [(file.table, file.path.rpartition("/")[2]) for file in dataset.summary.files]


PARTS = {
    "spark": {
        f"part-00000-{uuid.UUID(int=7 << 99)}.snappy.parquet": parquet(EVENTS[:3]),
        f"part-00001-{uuid.UUID(int=2**128 - 1)}.snappy.parquet": parquet(EVENTS[3:]),
        "_SUCCESS": b"",
    },
    "months": {
        "events-2024-01.csv": EVENTS[:1].write_csv(),
        "events-2024-02.csv": EVENTS[1:].select("item", "event", "user").write_csv(),
        "events-2024-03.csv": "",
    },
    "a folder below": {
        "events/a.csv.gz": gzip.compress(EVENTS[:2].write_csv().encode()),
        "events/more/b.parquet": parquet(EVENTS[2:]),
    },
    "partitions": {
        "event=view/part-0.parquet": parquet(EVENTS[:2].drop("event")),
        "event=buy/part-0.parquet": parquet(EVENTS[2:].drop("event")),
    },
    "a table for each event": {
        "views.csv": EVENTS[:2].drop("event").write_csv(),
        "orders.csv": EVENTS[2:].drop("event").rename({"user": "customer_id"}).write_csv(),
    },
}


@pytest.mark.parametrize("name", PARTS)
def test_parts_read_as_one_file_from_a_disk_and_from_a_url(tmp_path, name):
    whole = everything(load(tmp_path / "whole", EVENTS.write_csv()))
    assert everything(load(tmp_path / "parts", PARTS[name])) == whole
    url = f"memory://{tmp_path.name}/parts"
    fsspec.filesystem("memory").put(str(tmp_path / "parts"), url, recursive=True)
    for root in (url, tmp_path / "parts"):
        assert everything(read(root)) == whole
        assert everything(read(f"{root}/**/*.*")) == whole


def test_a_pattern_that_matches_nothing_and_parts_that_differ_are_refused(tmp_path):
    with pytest.raises(DataError, match=r"\*\.csv is not a file or a folder"):
        read(tmp_path / "*.csv")
    with pytest.raises(DataError, match=r"part-2\.csv: its columns are not those of"):
        load(tmp_path, {"part-1.csv": "user,item\n1,2\n", "part-2.csv": "id,price\n1,2\n"})


def test_frames_read_as_files_do_and_stay_out_of_the_manifest(tmp_path):
    items = pl.DataFrame({"item": ["a", "b"], "title": ["Mug", "Cap"]})
    files = {"events.csv": EVENTS.write_csv(), "items.csv": items.write_csv()}
    expected = everything(load(tmp_path, files))
    for events, listed in (
        (EVENTS, items),
        (EVENTS.to_arrow(), items.to_arrow()),
        (EVENTS.to_pandas(), items.to_pandas().set_index("item")),
        ([EVENTS[:2], EVENTS[2:]], tmp_path / "items.csv"),
    ):
        assert everything(read(events, items=listed)) == expected
    assert ReadOptions(items=items).model_dump(mode="json")["items"] is None
    assert read(pd.DataFrame({"user": [1, "x"], "item": [1, 2]})).inventory.user_ids == ["1", "x"]
    with pytest.raises(DataError, match="the interactions frame: no item column"):
        read(EVENTS.drop("item"))
    with pytest.raises(DataError, match="not a dict"):
        read({"user": [1]})


def test_orders_join_their_lines(tmp_path):
    dataset = load(
        tmp_path,
        {
            "orders.csv": "id,customer_id,status,created_at\n1,u,paid,2024-01-31\n2,v,refunded,\n",
            "order_items.csv": "id,order_id,product_id,quantity\n7,1,a,2\n8,1,b,1\n9,2,a,1\n",
            "products.csv": "id,name\na,Mug\nb,Cap\n",
            "customers.csv": "id,name\nu,Ann\nv,Bob\n",
        },
    )
    assert list(feedback(dataset)) == [("u", "a"), ("u", "b")]
    assert dataset.rows.times.tolist() == [1_706_659_200] * 2
    assert [TYPE_NAMES[code] for code in dataset.log.types] == ["purchase"] * 2
    assert dataset.inventory.titles == ["Mug", "Cap"]
    assert dataset.summary.unread == ["customers.csv"]


def test_columns_show_which_table_is_which_and_the_rest_is_listed(tmp_path):
    dataset = load(
        tmp_path,
        {
            "kaeufe.csv": "customer_id,article_id\nu,1\n",
            "articles.csv": "article_id,colour\n1,Red\n2,Red\n",
            "customers.csv": "customer_id,name\n1,Ann\n",
            "costs.csv": "article_id,cost\n1,3\n",
            "graph.owl": "",
            "old/ratings.csv": "",
        },
    )
    assert tables(dataset) == [("interactions", "kaeufe.csv"), ("items", "articles.csv")]
    assert "Not read: costs.csv, customers.csv, graph.owl, old/." in dataset.summary.text()


def test_the_movielens_100k_folder(tmp_path):
    flags = ["|".join("1" if n in on else "0" for n in range(19)) for on in ((1, 5), (5,))]
    items = f"1|Café (1995)|01-Jan-1995||http://x.test/1|{flags[0]}\n2|Up, Up (1996)|01-Jan-1996||http://x.test/2|{flags[1]}\n"
    ratings = "196\t1\t3\t881250949\n186\t2\t5\t891717742\n"
    files = {
        "u.data": ratings,
        "u.item": items.encode("cp1252"),
        "u1.base": ratings,
        "u.user": "1|M",
    }
    dataset = load(tmp_path, files)
    assert feedback(dataset) == {("196", "1"): "tried", ("186", "2"): "like"}
    assert dataset.inventory.titles == ["Café (1995)", "Up, Up (1996)"]
    assert {("item:1", "genres", "Action"), ("item:2", "genres", "Comedy")} < facts(dataset)


def test_uuids_in_parquet_and_huge_numbers_in_json(tmp_path):
    user = uuid.UUID(int=2**127 + 5)
    table = pa.table({"user": pa.array([user.bytes], pa.uuid()), "item": [b"mug"]})
    pq.write_table(table, tmp_path / "events.parquet")
    assert list(feedback(load(tmp_path, {}))) == [(str(user), "mug")]
    ids = [str(2**64 + n) for n in (1, 2)]
    text = ",".join(f'{{"user":{id_},"item":{{"id":{id_}}}}}' for id_ in ids)
    inventory = load(tmp_path / "json", {"events.json": f"[{text}]"}).inventory
    assert inventory.user_ids == inventory.item_ids == ids


def test_a_spill_error_in_a_workbook_is_an_empty_cell(tmp_path):
    with xlsxwriter.Workbook(saved := io.BytesIO()) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("A1", ["user", "item", "note"])
        sheet.write_row("A2", ["u", "a"])
        sheet.write_formula("C2", "=A1:A9", None, "#N/A")
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tmp_path / "events.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"#N/A", b"#SPILL!"))
    assert list(feedback(load(tmp_path, {}))) == [("u", "a")]


TURTLE = """
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix x: <http://x.test/> .
@prefix film: <http://x.test/film/> .
@prefix person: <http://x.test/person/> .
film:1 rdfs:label "Jaws"@en ; x:P57 person:1 ; x:sequel film:2 ; x:genre x:Sea_story .
film:2 x:P57 person:7 ; x:award [ x:year 1979 ] ; x:released "1978-06-16"^^<http://www.w3.org/2001/XMLSchema#date> .
film:3 x:P57 person:1 .
x:P57 rdfs:label "directed by" .
person:1 rdfs:label "Anne"@fr, "Ann"@en .
person:7 rdfs:label "Ann" .
"""  # noqa: E501


def test_an_rdf_graph_is_named_by_its_labels(tmp_path):
    dataset = load(tmp_path, {"events.csv": "user,item\nu,1\nu,2\nu,3\n", "films.ttl": TURTLE})
    assert dataset.inventory.titles == ["Jaws", None, None]
    assert facts(dataset) == {
        ("item:1", "directed_by", "Ann"),
        ("item:3", "directed_by", "Ann"),
        ("item:2", "directed_by", "Ann (2)"),
        ("item:1", "sequel", "item:2"),
        ("item:1", "genre", "Sea story"),
        ("item:2", "released", "1978"),
    }
    with pytest.raises(DataError, match=r"films\.ttl is not valid.*line 1"):
        load(tmp_path, {"films.ttl": "<a> <b> ."})


def test_a_table_of_names_replaces_codes(tmp_path):
    files = {
        "events.csv": "user,item\nu,a\n",
        "kg.csv": "head,relation,tail\na,P57,Q1\nQ1,born_in,Q2\n",
        "entities.csv": "id,label\nQ1,Ann\nP57,director\n",
    }
    assert facts(load(tmp_path, files)) == {("item:a", "director", "Ann"), ("Ann", "born_in", "Q2")}


def test_quotes_and_nan_in_nested_json_lose_no_row(tmp_path):
    text = (
        '{"user": "u", "properties": {"sku": "a", "product_name": "7\\" nail\\\\", "price": NaN}}\n'
        '{"user": "u", "properties": {"sku": "b", "product_name": "Caf\\u00e9\\t\\"x\\""}}\n'
    )
    assert load(tmp_path, {"events.jsonl": text}).inventory.titles == ['7" nail\\', 'Café "x"']


@pytest.mark.parametrize("given", ["postgres:/ann:s3cret@host/shop", "host=db password=s3cret"])
def test_a_mistyped_database_address_does_not_show_its_password(given):
    with pytest.raises(DataError, match=r"\*\*\*.* is not a file") as raised:
        read(given)
    assert "s3cret" not in str(raised.value)


def test_links_to_files_and_folders_are_followed(tmp_path):
    whole = everything(load(tmp_path / "real", PARTS["months"]))
    (tmp_path / "links").mkdir()
    for file in (tmp_path / "real").iterdir():
        (tmp_path / "links" / file.name).symlink_to(file)
    (tmp_path / "folder").symlink_to(tmp_path / "real")
    assert everything(read(tmp_path / "links")) == everything(read(tmp_path / "folder")) == whole
