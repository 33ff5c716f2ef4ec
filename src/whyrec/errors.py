"""Errors that a user can act on. Each message names the cause and, where there is one, the fix."""

from collections.abc import Iterator
from contextlib import contextmanager

TRAINING_PACKAGES = {
    *("charset_normalizer", "fastexcel", "fsspec", "implicit", "jinja2", "optuna", "polars"),
    *("pyarrow", "pyoxigraph", "scipy", "threadpoolctl", "tomli_w", "torch"),
}


class WhyrecError(Exception):
    """The base class. The command line prints these without a traceback."""

    exit_code = 1


class DataError(WhyrecError):
    """An input table is missing, ambiguous or unusable."""


class SettingsError(WhyrecError):
    """An option or a config file holds a bad value."""


class TrainingError(WhyrecError):
    """Training could not produce a usable model."""


class PromotionError(TrainingError):
    """A new model was saved, but failed the promotion check, so the old one still serves."""

    exit_code = 3


class BundleError(WhyrecError):
    """A trained model is missing, damaged or in an unknown format."""


class UnknownItemError(WhyrecError):
    """A request names an item that is not in the catalogue."""


class UnknownScenarioError(WhyrecError):
    """An admin request names a scenario that does not exist."""


class RequestError(WhyrecError):
    """A request is invalid or cannot be answered, such as a filter on an unknown relation."""


class StoreError(WhyrecError):
    """The live store did not answer."""


class ServiceError(WhyrecError):
    """A `Client` could not reach the service, or the service could not answer. Try again."""


class AccessError(WhyrecError):
    """The service refused a `Client`'s key."""


@contextmanager
def needing_train_extra() -> Iterator[None]:
    """Within the block, a missing package of the `train` extra raises a SettingsError."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in TRAINING_PACKAGES:
            raise
        raise SettingsError(
            f"This needs {error.name}, from the train extra. "
            "In the whyrec checkout, run: pip install '.[train]'"
        ) from None
