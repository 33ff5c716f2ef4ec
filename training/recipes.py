"""The two presets, and how a config file and `--set` change them."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from whyrec.errors import SettingsError
from whyrec.training.model_settings import ModelName
from whyrec.training.settings import Settings

REMOVED_SETTINGS = ("hardness", "residual")
"""Settings that each model had up to release 0.2.0."""
_PUBLISHED = {"schedule": "constant", "matrix_pace": 1, "beta2": 0.999, "min_entity_degree": 1}
RECIPES: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "kgat": {
            **_PUBLISHED,
            "objective": "pairwise",
            "dimension": 64,
            "depth": 3,
            "taper": True,
            "dropout": 0.1,
            "hidden_share": 0,
            "batch_users": 1024,
            "learning_rate": 0.01,
            "l2": 1e-4,
            "beta": 0,
            "graph_batch": 2048,
            "attention_every": 5,
            "epochs": 80,
            "check_every": 10,
        },
        "ripple": {
            **_PUBLISHED,
            "objective": "click",
            "dimension": 16,
            "set_size": 32,
            "co_liked": 0,
            "batch_users": 1024,
            "learning_rate": 0.02,
            "l2": 1e-5,
            "epochs": 200,
            "check_every": 5,
        },
        "sigformer": {
            **_PUBLISHED,
            "objective": "pairwise",
            "dimension": 64,
            "depth": 3,
            "walk_length": 3,
            "eigenvectors": 64,
            "gamma": 0,
            "beta": 1,
            "hidden_share": 0,
            "step_edges": 10**9,
            "learning_rate": 0.01,
            "l2": 1e-4,
            "epochs": 700,
            "patience": 6,
            "check_every": 20,
        },
        "spectrum": {"enabled": False},
        "blend": {
            "popularity": False,
            "neighbours": 0,
            "by_length": False,
            "time": False,
            "paths": False,
            "text": False,
        },
    },
}


def resolve_settings(
    recipe: str | None = None,
    config: Path | None = None,
    assignments: Sequence[str] = (),
    models: str | None = None,
) -> Settings:
    """The settings from a recipe, then a TOML file, then `key=value` assignments; later ones win.

    `models` is a comma-separated list of the models to train, or `none`. Raises `SettingsError`
    for a setting that is unknown or has a bad value.
    """
    given = _read_config(config) if config else {}
    for assignment in assignments:
        given = merged(given, _parse_assignment(assignment))
    if models is not None:
        given["models"] = models
    if "models" in given:
        given["models"] = _model_names(given["models"])
    if recipe is not None:
        given["recipe"] = recipe
    try:
        return Settings.model_validate(merged(RECIPES.get(str(given.get("recipe")), {}), given))
    except ValidationError as error:
        raise SettingsError(_explained(error.errors()[0])) from None


def recorded_settings(recorded: Mapping[str, Any]) -> Settings:
    """The settings in a bundle's manifest, without those that have been removed since."""
    models = {
        name: {key: value for key, value in section.items() if key not in REMOVED_SETTINGS}
        for name, section in recorded.items()
        if name in get_args(ModelName)
    }
    return Settings.model_validate({**recorded, **models})


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of the nested settings `base`, with each value in `changes` put in its place."""
    result = dict(base)
    for key, value in changes.items():
        is_section = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if is_section else value
    return result


def _model_names(given: object) -> object:
    """A list of distinct names from `"kgat,ripple"`, `"none"` or a list; anything else as it is."""
    names = given.split(",") if isinstance(given, str) else given
    if not isinstance(names, list | tuple):
        return names
    distinct = list(dict.fromkeys(str(name).strip().lower() for name in names))
    return [] if distinct == ["none"] else distinct


def _explained(problem: ErrorDetails) -> str:
    place = problem["loc"]
    setting = f"Bad setting {'.'.join(map(str, place))} = {problem['input']!r:.60}"
    if problem["type"] != "extra_forbidden":
        return f"{setting}: {problem['msg']}. docs/models.md lists the settings."
    if place[0] in get_args(ModelName) and place[-1] in REMOVED_SETTINGS:
        return f"{setting}: it was removed, since it made every model worse. Leave it out."
    return f"{setting}: there is no such setting. docs/models.md lists the settings."


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise SettingsError(f"Cannot read {path} as a TOML config file: {error}") from None


def _parse_assignment(assignment: str) -> dict[str, Any]:
    """`kgat.depth=2` as `{"kgat": {"depth": "2"}}`; pydantic converts the text."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise SettingsError(f"--set takes key=value, such as kgat.depth=2, not {assignment!r}.")
    *sections, name = key.split(".")
    value: dict[str, Any] = {name: text}
    for section in reversed(sections):
        value = {section: value}
    return value
