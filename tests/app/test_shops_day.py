"""A simulated shop's day on two service processes and a Redis, with its nightly trainings."""

import csv
import os
from collections import Counter
from contextlib import ExitStack

import numpy as np
import pytest

import whyrec
from tests.support.server import Server, eventually
from whyrec.errors import AccessError, RequestError, UnknownItemError
from whyrec.training.data.options import ReadOptions
from whyrec.training.pipeline import Job, run_training
from whyrec.training.recipes import resolve_settings

SECRETS = ("margin", "supplier", "in_stock", "tier", "Shenzhen", "Tilburg", "platinum")


class Shop:
    """Each of 120 customers has bought 8 of the 30 products in one of three aisles."""

    def __init__(self, folder):
        self.data, self.artifacts, rng = (
            folder / "data",
            folder / "artifacts",
            np.random.default_rng(0),
        )
        self.data.mkdir()
        self.products = {
            f"p{n}": {
                "item": f"p{n}",
                "title": f"Product {n}",
                "aisle": ["tea", "toys", "tools"][n % 3],
                "brand": ["Acme", "Bolt", "Crux", "Dune", "Echo"][n % 5],
                "region": ["north", "south"][n % 2],
                "price": 5 + n % 7,
                "in_stock": "no" if n in (3, 6) else "yes",
                "margin": "high" if n % 4 == 0 else "low",
                "supplier": ["Shenzhen", "Tilburg"][n % 3 == 0],  # It would be a strong reason.
                "tier": ["platinum", "tin"][n % 3 > 0],
            }
            for n in range(90)
        }
        orders = [
            {"user": f"u{user}", "item": f"p{3 * n + user % 3}", "event": "purchase"}
            for user in range(120)
            for n in rng.choice(30, 8, replace=False)
        ]
        self.write("orders.csv", orders)

    def write(self, name, rows):
        with (self.data / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        return self.data / name

    def train(self):
        self.write("items.csv", list(self.products.values()))
        job = Job(
            self.data, self.artifacts, ReadOptions(private=["tier"]), device="cpu", force=True
        )
        return run_training(job, resolve_settings(None, None, ["models=none"])).version


def ids(answer):
    return [entry.item for entry in answer.items]


def test_a_shops_day(tmp_path, redis, monkeypatch):
    shop = Shop(tmp_path)
    shop.train()
    monkeypatch.setenv("WHYREC_REDIS_URL", redis.url)
    env = {"WHYREC_API_KEY": "site", "WHYREC_ADMIN_KEY": "admin"}
    env |= {"WHYREC_REDIS_URL": os.environ["WHYREC_REDIS_URL"], "WHYREC_STORE_TIMEOUT_SECONDS": "5"}
    with ExitStack() as stack:
        first, second = (stack.enter_context(Server(shop.artifacts, env=env)) for _ in range(2))
        # The office writes to one replica, and the site reads from the other.
        office, auditor, site = (
            stack.enter_context(whyrec.Client(server.url, key, timeout_seconds=30))
            for server, key in ((first, "admin"), (second, "admin"), (second, "site"))
        )

        def synced():
            """An admin's read waits for every change, where others wait only 20 ms."""
            auditor.scenarios()
            return site

        def night():
            version = shop.train()
            eventually(lambda: office.summary().version == site.summary().version == version)

        def every_list(user="u0", k=90):
            return [
                synced().recommend(user, k),
                site.recommend(user, k, include_seen=True, diversity=0.3),
                site.again(user, k),
                site.rank(user, list(shop.products)),
                site.similar("p1", k, user=user),
                site.together(["p1"], k, user=user),
                site.trending(k, user=user),
            ]

        def offered(user="u0"):
            return {item for answer in every_list(user) for item in ids(answer)}

        # Morning: what is out of stock is in no list, but still shapes taste and gives reasons.
        assert offered() == shop.products.keys() - {"p3", "p6"}
        assert site.explain("u1", "p3").excluded == "unavailable"
        fan = site.recommend(history=["p3"], explain=True)
        assert fan.source == "personal"
        assert any("Product 3" in entry.reason for entry in fan.items)

        # The stock feed changes stock alone, in both directions.
        top = ids(site.recommend("u0"))[0]
        feed = [(top, False), ("p3", "yes"), ("p6", "yes"), ("unheard of", "yes")]
        receipt = office.patch_items([{"item": i, "facts": {"in_stock": now}} for i, now in feed])
        assert (receipt.edited, receipt.unknown) == (3, ["unheard of"])
        office.patch_item("p3", {"price": 2, "margin": "huge"})
        assert offered() == shop.products.keys() - {top}
        assert ids(site.recommend(history=[], filter=["in_stock:yes", "price:..3"])) == ["p3"]
        shown = {"aisle": ["tea"], "brand": ["Dune"], "price": ["2"], "region": ["south"]}
        assert site.item("p3").facts == shown
        assert auditor.item("p3").facts["margin"] == ["huge"]
        page = auditor.edits(2)
        paged = [edit.item for edit in page.edits + auditor.edits(2, after=page.next).edits]
        assert (paged, page.total) == (sorted([top, "p3", "p6"]), 3)
        with pytest.raises(UnknownItemError):
            office.patch_item("unheard of", {"in_stock": "no"})
        for forbidden in (site.edits, lambda: site.patch_item("p1", {"price": 1})):
            with pytest.raises(AccessError):
                forbidden()

        # A new product arrives, and the merchandiser sets up the home page.
        new = {"aisle": "tea", "supplier": "Tilburg", "tier": "platinum", "margin": "high"}
        office.put_item(
            "new", title="New", facts=[{"relation": r, "tail": t} for r, t in new.items()]
        )
        office.put_scenario(
            "home",
            filter=["!brand:Echo"],
            boost=[{"filter": "margin:high", "by": 0.5}],
            cap=[{"relation": "brand", "max": 2}, {"relation": "supplier", "max": 6}],
            pin=[{"item": "new", "position": 2}],
        )
        with pytest.raises(RequestError, match="No fact has the relation 'colour'") as refusal:
            office.put_scenario("home", filter=["colour:red"])
        home = synced().recommend("u0", 9, scenario="home", explain=True)
        brands = Counter(shop.products[item]["brand"] for item in ids(home) if item != "new")
        assert brands == dict.fromkeys(["Acme", "Bolt", "Crux", "Dune"], 2)
        assert (home.items[1].item, home.items[1].reason) == ("new", "Promoted.")
        pages = (site.recommend("u0", 3, offset=offset, scenario="home") for offset in (0, 3, 6))
        assert [item for page in pages for item in ids(page)] == ids(home)
        assert site.explain("u0", "p8", scenario="home").shares["rules"] == 0.5
        assert site.explain("u1", "p14", scenario="home").excluded == "rule"

        def check_nothing_private_shows():
            answers = [home, site.summary(), site.item("new"), site.history("u0")]
            answers += [site.explain("u0", item, paths=20) for item in ("new", "p3", "p9", "p12")]
            answers += [site.recommend("u0", 50, explain=True), site.similar("new", explain=True)]
            report = second.http.get("/report", headers={"X-API-Key": "site"}).text
            text = f"{[one.to_dict() for one in answers]} {refusal.value}"
            assert "aisle" in text
            assert [word for word in SECRETS if word in text] == []
            assert [word for word in SECRETS[1:] if word in report] == []  # Its style has margins.

        check_nothing_private_shows()

        # A customer mutes a brand, and says that one purchase was a gift.
        before, gift = site.recommend("u0", 20), site.history("u0").history[0].item
        mute = {"user": "u0", "type": "mute", "relation": "Brand", "tail": "acme"}
        office.feedback([mute, {"user": "u0", "item": gift, "type": "ignore"}])
        office.feedback(mute | {"user": "visitor"})
        acme = {item for item, row in shop.products.items() if row["brand"] == "Acme"}
        for wrong in ({"relation": "margin"}, {"item": "p1"}, {"tail": None}):
            with pytest.raises(RequestError):
                site.feedback(mute | wrong)

        def check_corrections():
            assert offered().isdisjoint(acme | {gift})
            assert offered("visitor").isdisjoint(acme)
            assert len(site.recommend("u0", 40).items) == 40
            why = site.explain("u0", "p10")
            assert (why.excluded, why.reason) == ("muted", "Not recommended: you muted acme.")
            assert site.explain("u0", gift).excluded == "seen"
            assert gift not in [cause.item for cause in site.explain("u0", "p1").because]
            profile = site.history("u0")
            assert ([one.item for one in profile.ignored], profile.total) == ([gift], 7)
            assert [fact.tail for fact in profile.muted] == ["acme"]

        check_corrections()
        office.feedback(
            [mute | {"type": "unmute"}, {"user": "u0", "item": gift, "type": "unignore"}]
        )
        assert site.recommend("u0", 20).table.to_dict() == before.table.to_dict()
        office.feedback([mute, {"user": "u0", "item": gift, "type": "ignore"}])

        # Night: the new export agrees that `top` has sold out, reprices p3, and drops p2.
        shop.products[top]["in_stock"] = "no"
        shop.products["p3"]["price"] = 99
        del shop.products["p2"]
        night()
        eventually(lambda: not redis.client.keys("*:events"))
        check_corrections()
        check_nothing_private_shows()
        assert auditor.item("p3").facts.items() >= {"price": ["99"], "in_stock": ["yes"]}.items()
        assert offered("u1") == {"new", *shop.products} - {top}
        assert site.explain("u0", "p2").excluded == "unavailable"
        assert "u0" not in [one.user for one in auditor.audience("p10", 200).users]

        # The weekly e-mail: by region, under the scenario, and without last week's items.
        users = shop.write("../users.csv", [{"user": "u0", "filter": "region:north"}])
        with whyrec.load(shop.artifacts) as model:
            assert model.item("p3") == auditor.item("p3")
            weeks = []
            for week, sent in (("first.csv", None), ("second.csv", tmp_path / "first.csv")):
                model.export(tmp_path / week, 4, users=users, sent=sent, scenario="home")
                rows = csv.DictReader((tmp_path / week).read_text().splitlines())
                weeks += [row["item"] for row in rows]
        assert len(set(weeks)) == 8
        assert {shop.products[item]["region"] for item in weeks} == {"north"}
        assert {shop.products[item]["brand"] for item in weeks} <= {"Bolt", "Crux", "Dune"}

        # The next night the file has `top` back in stock, and the old patch does not return.
        shop.products[top]["in_stock"] = "yes"
        night()
        assert site.item(top).available
        assert [edit.item for edit in auditor.edits().edits] == ["new", "p3", "p6"]
        office.withdraw_edits("p6")
        office.patch_item("p2", {"in_stock": "yes"})
        assert (synced().item("p6").available, site.item("p2").available) == (False, True)
        office.feedback(
            [mute | {"type": "unmute"}, {"user": "u0", "item": gift, "type": "unignore"}]
        )
        assert offered() >= (acme | {gift}) - {"p6"}
        assert site.history("u0").total == 8
        office.delete_user("visitor")
        assert offered("visitor") >= acme
