"""The two presets, and how a config file and `--set` change them."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from whyrec.errors import SettingsError
from whyrec.training.settings import Settings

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
        "blend": {"popularity": False, "neighbours": 0, "by_length": False, "time": False},
    },
}


def resolve_settings(
    recipe: str | None = None,
    config: Path | None = None,
    assignments: Sequence[str] = (),
    models: str | None = None,
) -> Settings:
    """The recipe, then the config file, then the flags; the later one wins."""
    given = _read_config(config) if config else {}
    for assignment in assignments:
        given = merged(given, _parse_assignment(assignment))
    if models is not None:
        given["models"] = list(dict.fromkeys(name.strip().lower() for name in models.split(",")))
    if recipe is not None:
        given["recipe"] = recipe
    try:
        return Settings.model_validate(merged(RECIPES.get(str(given.get("recipe")), {}), given))
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, problem['loc']))} = {problem['input']!r:.60}: "
            + (
                "there is no such setting"
                if problem["type"] == "extra_forbidden"
                else problem["msg"]
            )
            for problem in error.errors()
        )
        raise SettingsError(f"Bad setting {next(problems)}. docs/models.md lists them.") from None


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in changes.items():
        is_section = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if is_section else value
    return result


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
    value: dict[str, Any] = {name: text.split(",") if key == "models" else text}
    for section in reversed(sections):
        value = {section: value}
    return value
