"""whyrec: recommendations that can say why.

`train` fits a model, `load` opens one that was trained before, and `Client` talks to a running
service. docs/python.md has examples.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from whyrec.errors import (
    AccessError,
    BundleError,
    DataError,
    PromotionError,
    RequestError,
    ServiceError,
    SettingsError,
    StoreError,
    TrainingError,
    UnknownItemError,
    UnknownScenarioError,
    WhyrecError,
)

if TYPE_CHECKING:
    from whyrec.api.client import Client
    from whyrec.api.model import Model, load
    from whyrec.api.trainer import train
    from whyrec.queries.results import Explanation, Recommendations
    from whyrec.queries.table import Table

__all__ = [
    "AccessError",
    "BundleError",
    "Client",
    "DataError",
    "Explanation",
    "Model",
    "PromotionError",
    "Recommendations",
    "RequestError",
    "ServiceError",
    "SettingsError",
    "StoreError",
    "Table",
    "TrainingError",
    "UnknownItemError",
    "UnknownScenarioError",
    "WhyrecError",
    "load",
    "train",
]

# These are imported on first use: `whyrec serve` must set its thread counts before NumPy loads.
_MODULES = {
    "Client": "api.client",
    "Model": "api.model",
    "load": "api.model",
    "train": "api.trainer",
    "Explanation": "queries.results",
    "Recommendations": "queries.results",
    "Table": "queries.table",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'whyrec' has no attribute {name!r}")
    return getattr(import_module(f"whyrec.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
