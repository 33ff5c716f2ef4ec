import pytest

from tests.support.bundles import plain_model
from tests.support.graphs import artifacts_with_paths
from whyrec.errors import SettingsError
from whyrec.explain import Explainer, load_templates
from whyrec.history import History
from whyrec.items.catalogue import Catalogue


def reason(folder, relation, tail, templates=None, title="Alien"):
    facts = [("A", relation, tail), ("T", relation, tail)]
    model = plain_model([[1.0], [1.0]])
    bundle = artifacts_with_paths(
        folder, "AT", [("u", "A", "like")], facts, titles={"A": title}, model=model
    )
    explainer = Explainer(Catalogue(bundle), templates=templates)
    return explainer.explain(None, History.of(like=[0]), 1)["reason"]


@pytest.mark.parametrize(
    ("relation", "tail", "ending"),
    [
        ("directed_by", "Ridley Scott", "also directed by Ridley Scott."),
        ("film.film.director", "Ridley Scott", "also directed by Ridley Scott."),
        ("http://schema.org/director", "Ridley Scott", "also directed by Ridley Scott."),
        ("starring", "John Hurt", "also starring John Hurt."),
        ("genres", "Horror", "also in the Horror genre."),
        ("produced_by", "Warner Bros.", "also produced by Warner Bros."),
        ("country", "France", "also from France."),
        ("country", "United Kingdom", "also from the United Kingdom."),
        ("hasAuthor", "Ann", "also written by Ann."),
        ("price", "price 2.5..4.95", "also priced from 2.5 to 4.95."),
        ("price", "price 3", "also priced at 3."),
        ("year", "year 1970..1979", "also from the 1970s."),
        ("year", "year 1977..1981", "also from the years 1977 to 1981."),
        ("year", "year 1979", "also from 1979."),
        ("weight_kg", "weight_kg 1..2", "also with weight kg from 1 to 2."),
        ("organic", "organic yes", "also marked organic."),
        ("r0", "Paris", "also linked to Paris."),
        ("r0", "e17", "which has something in common with this one."),
        ("manufacturer_id", "manufacturer_id 2", "from the same maker."),
        ("manufacturer", "manufacturer 2..69", "with a similar manufacturer."),
        ("shipment", "96", "with the same shipment."),
        ("director", "http://www.wikidata.org/entity/Q56005", "by the same director."),
        ("starring", "Derek Webster (Q3023779)", "also starring Derek Webster."),
        ("product_type", "ALIEN", "of the same type."),
        ("also_bought", "ep407", "often bought with the same things as this one."),
        ("year", "1979", "also from 1979."),
        ("also_bought", "Soap", "which, like this one, is often bought with Soap."),
        ("illustratedBy", "Bo", "also illustrated by Bo."),
        ("based_on", "a novel", "also based on a novel."),
        ("belongs_to", "Kitchen", "which also belongs to Kitchen."),
        ("colour", "red", "with the same colour: red."),
        ("{0}", "{name}", "also linked to {name}."),
    ],
)
def test_raw_relation_names_read_as_english(tmp_path, relation, tail, ending):
    assert reason(tmp_path, relation, tail) == f"You liked Alien, {ending}"


def test_a_very_long_title_is_cut_after_a_word(tmp_path):
    text = reason(tmp_path, "brand", "Acme", title="Roller, " * 20)

    assert text == f"You liked {'Roller, ' * 9}Roller…, also made by Acme."


def test_templates_change_the_wording_and_the_language(tmp_path):
    path = tmp_path / "de.toml"
    path.write_text(
        '[sentences]\nlike = "Dir gefiel „{item}“"\n'
        '[relations."film.director"]\nshared = "ebenfalls von {name}"\n',
        "utf-8-sig",
    )

    text = reason(tmp_path, "film.director", "Ann", load_templates(path), title="{item}")

    assert text == "Dir gefiel „{item}“, ebenfalls von Ann."


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"\xff\xfe", "UTF-8"),
        (b"like = ", "not TOML"),
        (b"[sentences]\nliked = 'x'", "sentences.liked: unknown key"),
        (b"[sentences]\nlike = '{title}'", r"sentences.like: \{title\} cannot .* takes \{item\}"),
        (b"[sentences]\nlike = '{item.upper}'", "cannot be filled in"),
        (b"[sentences]\nlike = '{item'", "sentences.like"),
        (b"[relations]\ngenre = 'also {name}'", "relations.genre: expected a table"),
    ],
)
def test_a_bad_templates_file_is_refused_with_its_cause(tmp_path, content, cause):
    path = tmp_path / "templates.toml"
    if content is not None:
        path.write_bytes(content)

    with pytest.raises(SettingsError, match=f"templates.toml: .*{cause}"):
        load_templates(path)
