"""The figures of a training run, and the report that shows them."""

from dataclasses import dataclass
from pathlib import Path

from training.dataset import Split
from training.evaluation import headline
from training.fitting import Fitted
from whyrec.manifest import Manifest


@dataclass(frozen=True)
class Assessment:
    headline: dict[str, dict[str, float]]

    def write(self, folder: Path, manifest: Manifest) -> None:
        (folder / "figures.json").write_text(manifest.model_dump_json(include={"metrics"}))


def assess(fitted: Fitted, split: Split, notes: list[str]) -> Assessment:
    holdouts = {"valid": split.valid, "test": split.test}
    inventory = fitted.task.inventory
    return Assessment({k: headline(fitted.scorer, inventory, h) for k, h in holdouts.items() if h})
