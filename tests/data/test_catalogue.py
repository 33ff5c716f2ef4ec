"""Private relations, availability, and edits beside a changing items file, in training."""

from tests.support.datasets import facts, load
from whyrec.items.edits import ItemEdit, RelationEdit
from whyrec.training.data.live_rows import LiveRows

ORDERS = "user,item\nu,a\nu,b\nv,c\nv,d\n"


def read(folder, items, edits=(), after=None, **options):
    live = LiveRows(edits=dict(edits), earlier=after and after.item_values)
    return load(folder, {"orders.csv": ORDERS, "items.csv": items}, live, **options)


def unavailable(dataset):
    inventory = dataset.inventory
    return "".join(
        i for i, flag in zip(inventory.item_ids, inventory.unavailable, strict=True) if flag
    )


def patch(relation, tail, stamp=1):
    return ItemEdit(patched={relation: RelationEdit(relation, (tail,), stamp)}, adds=False)


def test_private_relations_stay_out_of_the_graph_whatever_their_source(tmp_path):
    files = {
        "orders.csv": ORDERS,
        "items.csv": "item,brand,Unit Cost,tier\na,X,1.5,A\nb,X,7,A\nc,Y,3,B\nd,Y,4,B\n",
        "kg.csv": "head,relation,tail\na,supplier,S\nb,supplier,S\na,genre,G\n",
    }
    edits = {"a": patch("margin", "high"), "n": ItemEdit(facts=[("Tier", "A"), ("brand", "X")])}
    dataset = load(tmp_path, files, LiveRows(edits=edits), private="tier,tiir")
    inventory, text = dataset.inventory, dataset.summary.text()
    assert (inventory.relation_names, inventory.numbers) == (["brand", "genre"], {})
    assert inventory.entity_ids == ["G", "X", "Y"]
    assert inventory.private["unit_cost"].values == ["1.5", "3", "4", "7"]
    assert "hides one): brand, genre\nPrivate, for filters and rules only: supplier, tier," in text
    counts, relations = dataset.summary.counts, dataset.summary.relations
    assert (counts["facts"], counts["private_facts"]) == (16, 10)
    assert relations == {"brand": 5, "genre": 1, "supplier": 2, "tier": 4, "unit_cost": 4}
    assert "--private tiir names no relation" in text
    assert "supplier" in load(tmp_path, files, public=["supplier"]).inventory.relation_names


def test_what_is_out_of_stock_or_has_left_the_file_is_unavailable(tmp_path):
    whole = read(tmp_path, "item,stock\na,0\nb,2\nc,\nd,9\n")
    assert unavailable(whole) == "a"
    assert unavailable(read(tmp_path, "item,stock\na,0\nb,2\n", availability="none")) == "cd"
    assert unavailable(read(tmp_path, "item,title\na,A\nb,B\n", {"d": ItemEdit("Added")})) == "c"
    assert unavailable(read(tmp_path, "item,title\na,A\nb,B\n", partial_items=True)) == ""
    few = "item,title\na,A\n"  # Not taken for the whole catalogue, unless it used to have more.
    assert unavailable(read(tmp_path, few)) == ""
    assert unavailable(shrunk := read(tmp_path, few, after=whole)) == "bcd"
    assert unavailable(read(tmp_path, few, after=shrunk)) == "bcd"


def test_an_edit_gives_way_for_good_when_the_file_changes_its_value(tmp_path):
    def items(brand, colour):
        return f"item,brand,colour\na,{brand},{colour}\nb,X,red\nc,Y,blue\nd,Y,blue\n"

    def of_a(dataset):
        return {tail for head, _, tail in facts(dataset) if head == "item:a"}

    for edit, kept in ((patch("brand", "Z"), {"red"}), (ItemEdit(facts=[("brand", "Z")]), set())):
        dataset = read(tmp_path, items("X", "red"))
        for row, expected in [
            (("X", "red"), {"Z"} | kept),
            (("X", "blue"), {"Z", "blue"}),
            (("Y", "blue"), {"Y", "blue"}),
            (("X", "blue"), {"X", "blue"}),
        ]:
            dataset = read(tmp_path, items(*row), {"a": edit}, dataset)
            assert of_a(dataset) == expected
        later = {"a": patch("brand", "W", stamp=2)}
        assert of_a(read(tmp_path, items("X", "blue"), later, dataset)) == {"W", "blue"}


def test_check_points_out_non_products_and_long_unsold_items(tmp_path):
    titles = ["DOTCOM POSTAGE", "Manual", "Bank Charges", "CARRIAGE LANTERN", "Manual of Love"]
    rows = [f"u{n % 2},i{n},{title},2024-12-0{n + 1}" for n, title in enumerate(titles)]
    text = "\n".join(["user,item,title,time", *rows, "u0,old,Mug,2024-01-15"])
    summary = load(tmp_path, text).summary
    assert (summary.non_products, summary.long_unsold) == (["i0", "i1", "i2"], ["old"])
