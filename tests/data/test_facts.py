import numpy as np
import polars as pl
import pytest

from tests.support.datasets import facts, load, skipped
from whyrec.errors import DataError
from whyrec.training.data.live_rows import ItemEdit, LiveRows

RATINGS = "user,item\nu,0\nu,1\n"


def with_column(tmp_path, name, cells):
    items = pl.DataFrame({"item": range(len(cells)), name: cells}).write_csv()
    return load(tmp_path, {"ratings.csv": RATINGS, "items.csv": items})


def tails(dataset, item="0"):
    return sorted(tail for head, _, tail in facts(dataset) if head == f"item:{item}")


@pytest.mark.parametrize(
    "cell",
    [
        *("Comedy|Sci Fi", "Comedy, Sci Fi", "Comedy; Sci Fi", "Comedy > Sci Fi"),
        *("['Comedy', 'Sci Fi']", '["Comedy","Sci Fi"]'),
        '[{"id": 1, "name": "Comedy"}, {"id": 2, "name": "Sci Fi"}]',
    ],
)
def test_lists_are_split(tmp_path, cell):
    dataset = with_column(tmp_path, "genres", [cell, cell, "(no genres listed)"])
    assert tails(dataset) == ["Comedy", "Sci Fi"]
    assert tails(dataset, "2") == []


def test_lists_in_typed_formats_are_split(tmp_path):
    items = pl.DataFrame({"id": [0, 1], "tags": [["red", "a, b"], ["red"]]})
    for name, write in (
        ("items.parquet", items.write_parquet),
        ("items.jsonl", items.write_ndjson),
    ):
        write(tmp_path / name)
        dataset = load(tmp_path / "data", RATINGS, items=tmp_path / name)
        assert tails(dataset) == ["a, b", "red"]


def test_a_name_with_a_comma_is_not_a_list(tmp_path):
    dataset = with_column(tmp_path, "author", ["Tolkien, J. R. R."] * 2 + ["Austen, Jane"])
    assert tails(dataset) == ["Tolkien, J. R. R."]


def test_numbers_become_ranges_and_stay_exact(tmp_path):
    prices = [n + 0.5 for n in range(40)]
    dataset = with_column(tmp_path, "Unit Price", [f"${price:.2f}" for price in prices])
    assert dataset.inventory.relation_names == ["unit_price"]
    assert len(dataset.inventory.entity_ids) == 8
    for index, item in enumerate(dataset.inventory.item_ids):
        low, high = map(float, tails(dataset, item)[0].removeprefix("unit_price ").split(".."))
        assert low <= dataset.inventory.numbers["unit_price"][index] == prices[int(item)] <= high


def test_years_and_dates_become_decades(tmp_path):
    years = with_column(tmp_path, "year", [1995, 1999, 2021, None])
    assert tails(years) == tails(years, "1") == ["year 1990..1999"]
    assert np.isnan(years.inventory.numbers["year"][3])
    dates = with_column(tmp_path, "release_date", ["1995-10-30", "2021-01-02"])
    assert tails(dates) == ["release_year 1990..1999"]


def test_codes_and_answers_of_different_columns_are_different_entities(tmp_path):
    items = (
        "item,brand_id,category_id,vegan,organic\n0,5,5,yes,TRUE\n1,5,5,yes,true\n2,6,6,no,false\n"
    )
    dataset = load(tmp_path, {"ratings.csv": RATINGS, "items.csv": items})
    assert tails(dataset) == ["brand_id 5", "category_id 5", "organic yes", "vegan yes"]
    assert not dataset.inventory.numbers


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("slug", ["a", "b", "c"], "unique to each item"),
        ("imdb", [114709, 113497, 113228], "unique to each item"),
        ("shop", ["ours"] * 3, "the same for all items"),
        ("image", ["https://example.com/none.png"] * 2 + ["-"], "free text or links"),
    ],
)
def test_columns_that_connect_nothing_are_left_out(tmp_path, name, cells, reason):
    dataset = with_column(tmp_path, name, cells)
    assert not facts(dataset)
    assert f"{name} ({reason})" in dataset.summary.text()


def test_a_fact_given_twice_counts_once_and_an_entity_is_one_node(tmp_path):
    files = {
        "ratings.csv": RATINGS,
        "movies.csv": "movieId,genres\n0,Drama|War\n1,Drama\n",
        "kg.csv": "head,relation,tail\n0,genre,Drama\n0,directed_by,Zoë\n1,starring,Zoe\u0308\n"
        "1,directed_by,Ann\n1,Directed By,Ann\n",
    }
    dataset = load(tmp_path, files)
    assert dataset.inventory.relation_names == ["directed_by", "genre", "starring"]
    assert dataset.inventory.entity_ids == ["Ann", "Drama", "War", "Zoë"]
    assert dataset.summary.counts["facts"] == 6
    assert "2 facts were given twice" in dataset.summary.text()


def test_types_say_which_ends_are_items(tmp_path):
    kg = "head,relation,tail,head_type,tail_type\n0,r,1,person,item\n0,r,1,,\n0,r,9,item,item\n"
    dataset = load(tmp_path, {"ratings.csv": RATINGS, "kg.csv": kg})
    assert facts(dataset) == {("0", "r", "item:1"), ("item:0", "r", "1")}
    assert skipped(dataset, 1) == {"the tail is an item that no other table has": [4]}


def test_hidden_items(tmp_path):
    dataset = with_column(tmp_path, "Hidden", ["TRUE", None, "0", "x"])
    assert dataset.inventory.hidden.tolist() == [True, False, False, True]
    with pytest.raises(DataError, match="'maybe' on line 2"):
        with_column(tmp_path, "hidden", ["maybe"])


def test_titles_and_facts_come_from_the_interactions_when_they_are_there(tmp_path):
    text = (
        "customer,sku,description,brand,country\n"
        "1,a,Mug,Acme,UK\n2,a,Mug,Acme,FR\n3,a,damaged,Acme,UK\n1,b,Jug,Acme,UK\n1,c,Pan,Zed,UK\n"
    )
    dataset = load(tmp_path, text)
    assert dataset.inventory.titles == ["Mug", "Jug", "Pan"]
    assert dataset.inventory.relation_names == ["brand"]
    assert "Columns not used: country" in dataset.summary.text()


def test_coverage_and_hubs_are_reported(tmp_path):
    ratings = "user,item\n" + "".join(f"u,{n}\n" for n in range(60))
    kg = "head,relation,tail\n0,director,Ann\n" + "".join(f"{n},language,en\n" for n in range(30))
    dataset = load(tmp_path, {"ratings.csv": ratings, "kg.csv": kg})
    assert dataset.inventory.n_items == 60
    assert "cover 30 items (50.0% of the catalogue)" in dataset.summary.text()
    assert dataset.summary.hubs == {"en": 30}


def test_ids_that_do_not_match_between_tables_get_a_warning(tmp_path):
    files = {"ratings.csv": RATINGS, "items.csv": "item\nA0\nA1\n", "kg.csv": "h,r,t\nm0,by,Ann\n"}
    _, items, kg = load(tmp_path, files).summary.files
    assert "such as '0', '1'; it has 'A0', 'A1'" in items.warnings[0]
    assert "No fact is about an item: heads look like 'm0'" in kg.warnings[0]


@pytest.mark.parametrize(
    "items",
    [
        "ref,name\n0,Mug\n1,Book\n",
        "item_id,item\n0,Mug\n1,Book\n",
        "id,sku,name\n8,0,Mug\n9,1,Book\n",
        "0,Mug\n1,Book\n",
    ],
)
def test_the_items_key_is_the_column_that_holds_the_ids(tmp_path, items):
    inventory = load(tmp_path, {"ratings.csv": RATINGS, "items.csv": items}).inventory
    assert (inventory.item_ids, inventory.titles) == (["0", "1"], ["Mug", "Book"])


def test_two_columns_that_hold_the_ids_need_a_flag(tmp_path):
    files = {"ratings.csv": RATINGS, "items.csv": "id,sku,name\n0,1,Book\n1,0,Mug\n"}
    with pytest.raises(DataError, match="--column item_key=id or --column item_key=sku"):
        load(tmp_path, files)
    assert load(tmp_path, files, columns={"item_key": "sku"}).inventory.titles == ["Mug", "Book"]


def test_a_description_is_text_unless_it_is_the_only_title(tmp_path):
    items = "item,name,description\n0,Mug,Holds  tea\n1,Cap,\n"
    inventory = load(tmp_path, {"ratings.csv": RATINGS, "items.csv": items}).inventory
    assert (inventory.descriptions, inventory.relation_names) == (["Holds tea", None], [])
    inventory = with_column(tmp_path, "description", ["Mug", "Cap"]).inventory
    assert (inventory.titles, inventory.descriptions) == (["Mug", "Cap"], None)


def test_values_that_differ_only_in_case_are_one_entity_unless_they_are_codes(tmp_path):
    cells = ["Drama", "DRAMA", "drama", "Straße", "STRASSE", "m.0aB12", "m.0Ab12"]
    dataset = with_column(tmp_path, "genre", cells * 2)
    assert dataset.inventory.entity_ids == ["Drama", "Straße", "m.0Ab12", "m.0aB12"]


def test_an_edit_in_another_case_joins_the_files_facts(tmp_path):
    files = {
        "ratings.csv": RATINGS,
        "items.csv": "item,genre,vegan\n0,Drama,yes\n1,Drama,no\n2,War,no\n",
    }
    edits = {"2": ItemEdit(facts=[("Genre", "drama"), ("vegan", "TRUE")])}
    dataset = load(tmp_path, files, LiveRows(edits=edits))
    assert tails(dataset, "2") == tails(dataset, "0") == ["Drama", "vegan yes"]
    assert dataset.inventory.relation_names == ["genre", "vegan"]


def test_a_date_saved_as_a_serial_day_or_unix_time_gives_its_year(tmp_path):
    for cells in ([42020, 42930], [1421366400, 1499990400]):
        assert tails(with_column(tmp_path, "release_date", cells)) == ["release_year 2015"]
