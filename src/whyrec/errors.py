"""Errors that a user can act on. Each message names the cause and, where there is one, the fix."""


class WhyrecError(Exception):
    """The base class: the CLI prints these without a traceback."""


class DataError(WhyrecError):
    """An input file is missing, ambiguous or unusable."""


class SettingsError(WhyrecError):
    """An option or a config file holds a bad value."""


class TrainingError(WhyrecError):
    """Training could not produce a usable model."""


class BundleError(WhyrecError):
    """A trained model is missing, damaged or in an unknown format."""


class UnknownItemError(WhyrecError):
    """A request names an item that is not in the catalogue."""


class RequestError(WhyrecError):
    """A request is well formed but cannot be answered, such as a filter on an unknown relation."""


class StoreError(WhyrecError):
    """The live store did not answer."""
