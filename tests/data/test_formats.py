import csv
import gzip
import io
from datetime import datetime

import orjson
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.datasets import everything, facts, feedback, load, skipped
from whyrec.errors import DataError
from whyrec.training.data import limits
from whyrec.training.data.load import load_dataset
from whyrec.training.data.options import ReadOptions

CLEAN = (
    "user,item,rating,timestamp\n1,café,4.5,1706659200\n1,007,2,1706745600\n2,007,5,1706832000\n"
)
BODY = CLEAN.partition("\n")[2]
SAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "no header": BODY,
    "no header, spaces": BODY.replace(",", "  "),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "other names": " User ID ,PRODUCT_id,Stars,Created At\n" + BODY,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n") + ",,,\n  \n",
    "title": "Ratings by user, item and day,,,\n\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "padded quotes": CLEAN.replace(",", ", ").replace("café", '"café"'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "header again": CLEAN + CLEAN.partition("\n")[0],
    "rows reversed": "\n".join([CLEAN.partition("\n")[0], *BODY.split()[::-1]]),
}
TYPED = pl.DataFrame(
    {
        "user": [1.0, 1.0, 2.0],
        "item": ["café", "007", "007"],
        "rating": [4.5, 2, 5],
        "timestamp": [datetime(2024, 1, 31), datetime(2024, 2, 1), datetime(2024, 2, 2)],
    }
)


@pytest.fixture
def clean(tmp_path):
    dataset = load(tmp_path / "clean", CLEAN)
    assert feedback(dataset) == {("1", "café"): "like", ("1", "007"): "tried", ("2", "007"): "like"}
    return everything(dataset)


@pytest.mark.parametrize("name", SAVED)
def test_a_resaved_file_reads_as_the_clean_one(tmp_path, clean, name):
    assert everything(load(tmp_path / "saved", SAVED[name])) == clean


def test_other_formats_read_as_the_clean_file(tmp_path, clean):
    (tmp_path / "a [1].CSV.gz").write_bytes(gzip.compress(CLEAN.encode()))
    TYPED.write_parquet(tmp_path / "a [1].parquet")
    zoned = TYPED.with_columns(pl.col("timestamp").dt.convert_time_zone("Asia/Tokyo"))
    zoned.write_parquet(tmp_path / "zoned.parquet")
    TYPED.write_ndjson(tmp_path / "a.jsonl")
    TYPED.write_json(tmp_path / "a.json")
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        workbook.add_worksheet("Notes").write(0, 0, "Exported on Friday")
        sheet = workbook.add_worksheet("Data")
        sheet.write(0, 0, "Ratings")
        TYPED.write_excel(workbook, sheet, position="B3")
    for path in filter(lambda path: path.is_file(), tmp_path.iterdir()):
        assert everything(load_dataset(path, ReadOptions())) == clean, path.name


def test_line_numbers_count_titles_empty_rows_and_breaks_inside_cells(tmp_path):
    text = 'Export\n\nuser,item,title\n1,a,"two\nlines"\n\n,b,x\n2,b,x,extra\n'
    assert skipped(load(tmp_path, text)) == {
        "empty rows": [6],
        "more cells than there are columns": [8],
        "no user": [7],
    }


def test_a_stray_quote_swallows_no_row(tmp_path):
    text = 'user,item,title\n1,a,7" nail\n1,b,"Weird Al" live\n1,c,"open\n1,d,last\n'
    assert load(tmp_path, text).inventory.titles == ['7" nail', '"Weird Al" live', '"open', "last"]


def test_json_lines_report_a_broken_line_and_find_a_late_field(tmp_path):
    lines = ['{"user":1,"item":1}'] * 200 + ['{"user":2,"item":"b","title":"B"}', '{"user":3,"it']
    dataset = load(tmp_path, {"events.jsonl": "\n".join(lines)})
    assert dataset.inventory.titles == [None, "B"]
    assert skipped(dataset) == {"not a JSON object": [202]}


def test_recbole_files(tmp_path):
    files = {
        "ml.inter": "user_id:token\titem_id:token\trating:float\n1\t10\t5\n1\t11\t1\n2\t12\t4\n",
        "ml.item": "item_id:token\tmovie_title:token_seq\tclass:token_seq\n"
        "10\tToy Story\tAnimation Comedy\n11\tBig\tComedy\n",
        "ml.kg": "head_id:token\trelation_id:token\ttail_id:token\n"
        "m.1\tsequel\tm.2\nm.1\tactor\t12\n12\tborn_in\tm.9\n",
        "ml.link": "item_id:token\tentity_id:token\n10\tm.1\n11\tm.2\n",
    }
    dataset = load(tmp_path, files)
    assert dataset.inventory.titles == ["Toy Story", "Big", None]
    assert facts(dataset) == {
        ("item:10", "class", "Animation"),
        ("item:10", "class", "Comedy"),
        ("item:11", "class", "Comedy"),
        ("item:10", "sequel", "item:11"),
        ("item:10", "actor", "12"),
        ("12", "born_in", "m.9"),
    }


def test_the_kgat_authors_folder(tmp_path):
    files = {
        "train.txt": "0 0 1\n1 1 2 0\n",
        "test.txt": "0 2 1\n",
        "kg_final.txt": "0 0 7\n7 1 2\n",
    }
    dataset = load(tmp_path, files)
    assert set(feedback(dataset)) == {("0", "0"), ("0", "1"), ("1", "0"), ("1", "1"), ("1", "2")}
    assert feedback(dataset, dataset.test) == {("0", "1"): "like", ("0", "2"): "like"}
    assert facts(dataset) == {("item:0", "0", "7"), ("7", "1", "item:2")}


@pytest.mark.parametrize(("like", "tried"), [("4.0", "3.0"), ("5", "1"), ("1", "0")])
def test_the_sigformer_authors_folder(tmp_path, like, tried):
    files = {"train.txt": f"0 8 {like}\n1 9 {tried}\n", "valid.txt": f"0 9 {tried}\n"}
    dataset = load(tmp_path, files)
    assert feedback(dataset) == {("0", "8"): "like", ("1", "9"): "tried"}
    assert feedback(dataset, dataset.valid) == {("0", "9"): "tried"}


def test_movielens_double_colon_files(tmp_path):
    movies = '1::Léon, the "Pro" (1994)::Crime|Drama\n2::Heat: Redux (1995)::Crime\n'
    files = {
        "ratings.dat": "1::1::5::978300760\n1::2::3::978302109\n",
        "movies.dat": movies.encode("cp1252"),
    }
    dataset = load(tmp_path, files)
    assert feedback(dataset) == {("1", "1"): "like", ("1", "2"): "tried"}
    assert dataset.inventory.titles == ['Léon, the "Pro" (1994)', "Heat: Redux (1995)"]
    assert ("item:2", "genres", "Crime") in facts(dataset)
    assert dataset.inventory.numbers["year"].tolist() == [1994, 1995]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("", r"interactions\.csv is empty"),
        ("user,item\n", "it has no rows"),
        ("user,item\n,1\n", r"no row can be used: skipped 1: no user \(line 2\)"),
        ("kunde;artikel\n1;2\n", "no user or item column.*'kunde', 'artikel'.*user=kunde"),
        ("ann,book\nbob,lamp\n", "no user column.*--column user=ann"),
        ("1,2,3,4,5\n", "5 columns and no header"),
        ("user,product_id,sku\n1,2,3\n", "'product_id' or 'sku'. Choose with --column item=prod"),
        ("user,item,rating\n1,1,0\n", "holds no like"),
        ({"ratings.csv": CLEAN, "events.csv": CLEAN}, "Choose with --interactions"),
        ({"a.csv": CLEAN, "b.csv": CLEAN}, r"a\.csv, b\.csv could be.*--interactions"),
        ({"events.parquet": "user,item"}, r"events\.parquet cannot be read"),
        ({"events.xlsx": "user,item"}, r"events\.xlsx cannot be read"),
        ({"events.csv.gz": gzip.compress(CLEAN.encode())[:-9]}, "not a whole gzip file"),
        ({"events.jsonl": "user,item\n1,2\n"}, "not JSON Lines"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, files, message):
    with pytest.raises(DataError, match=message):
        load(tmp_path, files)


def test_columns_are_chosen_by_name_or_position(tmp_path):
    expected = {("ann", "x"): "like", ("bob", "y"): "like"}
    named = load(
        tmp_path, "Artikel;Kunde\nx;ann\ny;bob\n", columns={"user": "kunde", "item": "Artikel"}
    )
    assert feedback(named) == expected
    assert (
        feedback(load(tmp_path, "x,ann\ny,bob\n", columns={"user": "2", "item": "1"})) == expected
    )
    for options in ({"columns": {"title": "nope"}}, {"ignored_columns": ["nope"]}):
        with pytest.raises(DataError, match="nope names a column that none of the files has"):
            load(tmp_path, CLEAN, **options)


def test_a_chosen_encoding_is_used(tmp_path):
    dataset = load(tmp_path, "user,item\n1,Łódź\n".encode("cp1250"), encoding="cp1250")
    assert dataset.inventory.item_ids == ["Łódź"]


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("MAX_BYTES", "once unpacked"),
        ("MAX_ROWS", "rows"),
        ("MAX_COLUMNS", "columns"),
        ("MAX_CELLS", "cells"),
    ],
)
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, limit, message):
    packed = gzip.compress((CLEAN + BODY * 100).encode())
    monkeypatch.setattr(limits, limit, len(packed) if limit == "MAX_BYTES" else 3)
    with pytest.raises(DataError, match=f"{message}, (and|which is) the limit"):
        load(tmp_path, {"events.csv.gz": packed})


def test_a_stray_cell_far_from_the_table_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "events.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("A1", ["user", "item"])
        sheet.write("XFD1048576", "x")
    with pytest.raises(DataError, match="reaches to XFD1048576"):
        load(tmp_path, {})


IDS = st.text(
    st.characters(exclude_categories=["C", "Z"]) | st.sampled_from("a0 ,;|\"':"),
    min_size=1,
    max_size=6,
)
PAIRS = st.lists(
    st.tuples(IDS.map("u{}x".format), IDS.map("{}i".format).map(str.strip)), min_size=1, max_size=8
)


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    PAIRS,
    st.sampled_from([",", ";", "\t", "json"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_ids_come_back_as_spelled(tmp_path_factory, pairs, separator, encoding):
    if separator == "json":
        lines = (orjson.dumps({"user": user, "item": item}).decode() for user, item in pairs)
        files = {"events.jsonl": "\n".join(lines).encode(encoding)}
    else:
        csv.writer(text := io.StringIO(), delimiter=separator).writerows([("user", "item"), *pairs])
        files = text.getvalue().encode(encoding)
    assert set(feedback(load(tmp_path_factory.mktemp("ids"), files))) == set(pairs)


CELLS = st.sampled_from(
    [
        "",
        "1",
        "2",
        "0",
        "-3",
        "4,5",
        "1.234",
        "1e400",
        "a",
        '"',
        "x|y",
        "[1]",
        "1/2/24",
        "2024-01-31",
        "buy",
        "٣",
    ]
)
HEADERS = st.lists(
    st.sampled_from(["rating", "label", "event", "qty", "time", "title", "hidden", "x", ""]),
    max_size=3,
)
LINES = st.lists(st.lists(CELLS, max_size=5).map(";".join), max_size=6)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(["ratings.csv", "items.csv", "kg.csv"]), st.booleans(), HEADERS, LINES)
def test_any_file_is_read_or_refused_and_no_row_is_lost(
    tmp_path_factory, name, has_header, more, lines
):
    needed = {
        "ratings.csv": ["user", "item"],
        "items.csv": ["item"],
        "kg.csv": ["head", "relation", "tail"],
    }
    text = "\n".join([";".join(needed[name] + more)] * has_header + lines)
    try:
        dataset = load(
            tmp_path_factory.mktemp("any"), {"ratings.csv": "user,item\n1,1\n1,2\n", name: text}
        )
    except DataError as error:
        message = str(error)
    else:
        file = dataset.summary.files[0]
        assert len(dataset.events) + sum(each.n_rows for each in file.skipped) == file.n_rows
        message = dataset.summary.text()
    assert name in message
