"""`manifest.json`: what a bundle is, how it was made, and the checksum of each of its files."""

from datetime import datetime
from pathlib import Path
from typing import Any

import orjson
import xxhash
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from whyrec.errors import BundleError
from whyrec.score.blend import Blend
from whyrec.storage.format_1 import upgraded_blend

FORMAT_VERSION = 2
MANIFEST = "manifest.json"


class Manifest(BaseModel):
    """The contents of `manifest.json`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: int = FORMAT_VERSION
    version: str
    created: datetime
    recipe: str
    seed: int
    world_size: int = Field(1, description="How many processes trained the model.")
    blend: Blend
    settings: dict[str, Any] = Field({}, description="The resolved training settings.")
    reading: dict[str, Any] = Field({}, description="The options that the data was read with.")
    counts: dict[str, int] = Field({}, description="users, items, interactions, facts and more.")
    metrics: dict[str, dict[str, float]] = Field(
        {},
        description="`recall@20` and `ndcg@20` under `valid`, `test`, `valid_popularity` and "
        "`test_popularity`, where the data was large enough to hold them out. The strongest simple "
        "rule adds keys such as `test_item_knn`, and a model that follows trends adds "
        "`test_replay` and `test_live_trends`.",
    )
    notes: list[str] = Field([], description="What each model had to work with.")
    event_names: dict[str, str] = Field({}, description="A team's event names, mapped to ours.")
    live: dict[str, Any] = Field({}, description="How far the run read the live data.")
    promotion: dict[str, Any] = Field(
        {}, description="What the promotion check found. See `whyrec.storage.versions`."
    )
    checksums: dict[str, str] = Field({}, description="XXH3-128 of every other file, by name.")


def _checksum(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()


def _own_checksum(fields: dict[str, Any]) -> str:
    return xxhash.xxh3_128_hexdigest(orjson.dumps(fields, option=orjson.OPT_SORT_KEYS))


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Write the manifest with the checksums of the files that are in the folder now."""
    files = sorted(path for path in folder.iterdir() if path.name != MANIFEST)
    fields = manifest.model_dump(mode="json")
    fields["checksums"] = {path.name: _checksum(path) for path in files}
    fields["own_checksum"] = _own_checksum(fields)
    (folder / MANIFEST).write_bytes(orjson.dumps(fields, option=orjson.OPT_INDENT_2))


def read_manifest(folder: Path) -> Manifest:
    """The manifest of a version folder. Raises BundleError if it is damaged or too new."""
    path = folder / MANIFEST
    try:
        fields = orjson.loads(path.read_bytes())
        if (found := fields["format_version"]) not in (1, FORMAT_VERSION):
            raise BundleError(
                f"{folder} has bundle format {found}, and this whyrec reads formats 1 to "
                f"{FORMAT_VERSION}. Upgrade whyrec."
            )
        if fields.pop("own_checksum") != _own_checksum(fields):
            raise _damaged(path, "it was changed after training")
        if found == 1:
            fields["blend"] = upgraded_blend(fields["blend"])
        return Manifest.model_validate(fields)
    except FileNotFoundError:
        raise _damaged(path, "it is missing") from None
    except (orjson.JSONDecodeError, KeyError, TypeError, ValidationError):
        raise _damaged(path, "it is not a whyrec manifest") from None


def verify_files(folder: Path, manifest: Manifest) -> None:
    """Raise a BundleError if any of a bundle's files is missing or fails its checksum."""
    for name in manifest.checksums:
        if not (folder / name).is_file():
            raise _damaged(folder / name, "it is missing")
        if _checksum(folder / name) != manifest.checksums[name]:
            raise _damaged(folder / name, "its checksum does not match the manifest")


def _damaged(path: Path, reason: str) -> BundleError:
    return BundleError(
        f"The model is damaged at {path}: {reason}. "
        "Train again, or go back to an earlier model with `whyrec versions use`."
    )
