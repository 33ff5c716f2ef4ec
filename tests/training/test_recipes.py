"""Settings from a recipe, a config file and flags."""

import pytest

from whyrec.errors import SettingsError
from whyrec.training.recipes import recorded_settings, resolve_settings


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("kgat.dept=2", "kgat.dept = '2': there is no such setting"),
        ("kgat.depth=9", "kgat.depth = '9': .* less than or equal to 4"),
        ("kgat.learning_rate=nan", "finite"),
        ("kgat.hidden_share=0", "hidden_share must be 0 under the pairwise"),
        ("models=kgat,als", "'als'"),
        ("models=none,kgat", "'none'"),
        ("ripple.hardness=1.5", "ripple.hardness = '1.5': it was removed"),
        ("kgat.residual=true", "it was removed"),
        ("depth", "key=value"),
    ],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(SettingsError, match=message):
        resolve_settings(assignments=[assignment])


def test_flags_outrank_the_config_file_which_outranks_the_recipe(tmp_path):
    (tmp_path / "c.toml").write_text('recipe = "paper"\n[kgat]\ndepth = 2\ndimension = 32\n')
    kgat = resolve_settings(None, tmp_path / "c.toml", ["kgat.depth=4"]).kgat
    assert (kgat.objective, kgat.dimension, kgat.depth) == ("pairwise", 32, 4)


def test_the_settings_that_an_old_bundle_recorded_still_load():
    settings = resolve_settings(assignments=["kgat.depth=3"])
    recorded = settings.model_dump(mode="json")
    for name in ("kgat", "ripple", "sigformer"):
        recorded[name] |= {"hardness": 1.0, "residual": False}
    assert recorded_settings(recorded) == settings
