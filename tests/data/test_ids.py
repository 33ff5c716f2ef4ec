import pytest

from tests.support.datasets import facts, feedback, load, skipped
from whyrec.errors import DataError


def test_leading_zeros_make_another_item(tmp_path):
    assert load(tmp_path, "user,item\na,007\na,7\n").inventory.item_ids == ["007", "7"]


@pytest.mark.parametrize(
    "files",
    [
        "user,item\n9007199254740992,a\n9007199254740993,a\n",
        {"events.jsonl": '{"user":9007199254740992,"item":1}\n{"user":9007199254740993,"item":1}'},
    ],
)
def test_long_numbers_stay_apart(tmp_path, files):
    assert load(tmp_path, files).inventory.user_ids == ["9007199254740992", "9007199254740993"]


@pytest.mark.parametrize("blank", ["", " ", '""', "NULL", "\\N", "nan", "NA"])
def test_a_blank_id_is_reported(tmp_path, blank):
    dataset = load(tmp_path, f"user,item\na,1\na,{blank}\na,2\n")
    assert dataset.inventory.item_ids == ["1", "2"]
    assert skipped(dataset) == {"no item": [3]}


@pytest.mark.parametrize("space", [" ", "\t", "\v", "\f", "\N{NO-BREAK SPACE}"])
def test_any_space_after_an_id_is_dropped(tmp_path, space):
    assert load(tmp_path, f"user,item\na,7\nb,7{space}\nc,8\n").inventory.item_ids == ["7", "8"]


def test_na_is_an_id_among_text_ids(tmp_path):
    assert load(tmp_path, "user,item\nNA,x\nFR,x\n").inventory.user_ids == ["FR", "NA"]


@pytest.mark.parametrize("ids", [("17850.0", "12.0"), ("1.785000e+04", "1.200000e+01")])
def test_a_column_saved_as_floats_gives_whole_ids(tmp_path, ids):
    dataset = load(tmp_path, f"user,item\n{ids[0]},a\n,a\n{ids[1]},a\n")
    assert dataset.inventory.user_ids == ["12", "17850"]
    assert f"{ids[0]} is the id 17850" in dataset.summary.text()


def test_ids_that_only_sometimes_end_in_point_zero_stay_as_spelled(tmp_path):
    assert load(tmp_path, "user,item\na,1.0\na,1.1\na,1\n").inventory.item_ids == [
        "1",
        "1.0",
        "1.1",
    ]


def test_ids_that_a_spreadsheet_rounded_get_a_warning(tmp_path):
    dataset = load(tmp_path, "user,item\na,9.78014E+12\nb,9.78014E+12\n")
    assert dataset.inventory.item_ids == ["9.78014E+12"]
    assert "may have rounded long ids" in dataset.summary.files[0].warnings[0]


def test_slashes_hashes_and_other_scripts_are_unchanged(tmp_path):
    dataset = load(tmp_path, "user,item\na/b,c/d\n用户,café\n#1,-5\n")
    assert set(feedback(dataset)) == {("a/b", "c/d"), ("用户", "café"), ("#1", "-5")}


def test_undecodable_bytes_name_the_file(tmp_path):
    with pytest.raises(DataError, match=r"interactions\.csv is not text.*--encoding"):
        load(tmp_path, b"user,item\n\x81\x8d,\x8f\x90\x9d\n")
    with pytest.raises(DataError, match=r"interactions\.csv is not utf-8"):
        load(tmp_path, b"user,item\n1,caf\xe9\n", encoding="utf8")


def test_users_items_and_entities_are_separate(tmp_path):
    kg = "head,relation,tail,tail_type\n5,year,1995,\n5,sequel,1995,item\n"
    dataset = load(tmp_path, {"ratings.csv": "user,item\n5,1995\n6,5\n", "kg.csv": kg})
    assert feedback(dataset) == {("5", "1995"): "like", ("6", "5"): "like"}
    assert facts(dataset) == {("item:5", "year", "1995"), ("item:5", "sequel", "item:1995")}


def test_unusable_ids_are_skipped_and_never_reach_the_terminal(tmp_path):
    dataset = load(tmp_path, f"user,item,\x1b[2Jx\na,1,p\nb,{'x' * 257},q\nc,\x1b[31m,r\n")
    assert dataset.inventory.item_ids == ["1"]
    assert list(skipped(dataset).values()) == [[3, 4]]
    assert "\\x1b[2Jx" in dataset.summary.text()
    assert "\x1b" not in dataset.summary.text()


@pytest.mark.parametrize(
    ("item", "encoding"), [("✅café", "utf-8"), ("½①", "utf-8"), ("é¿", "cp1252")]
)
def test_odd_looking_text_does_not_change_the_encoding(tmp_path, item, encoding):
    assert load(tmp_path, f"user,item\n1,{item}\n".encode(encoding)).inventory.item_ids == [item]


@pytest.mark.parametrize(
    "ids", [("12", "12.0"), ("a b", "a\xa0b"), ("e\u0301", "é"), ("1", "\uff11")]
)
def test_ids_that_look_alike_stay_apart_with_a_warning(tmp_path, ids):
    dataset = load(tmp_path, f"user,item\n{ids[0]},a\n{ids[1]},a\n")
    assert dataset.inventory.user_ids == list(ids)
    assert f"such as {ids[0]!a} and {ids[1]!a}" in dataset.summary.text()
