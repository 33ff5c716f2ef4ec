"""The names that feedback may be sent under."""

from whyrec.feedback import TYPE_NAMES
from whyrec.storage.manifest import Manifest

IGNORE = "ignore"
"""Events under a name that training ignored are accepted, and not kept."""
_KEPT = [name for name in TYPE_NAMES if name != "impression"]


def feedback_types(manifest: Manifest) -> dict[str, str]:
    """Each name that `/feedback` takes, and the type that it is stored as, or IGNORE."""
    names = {name: name for name in _KEPT if name != "interaction"} | manifest.event_names
    return {name: type_ if type_ in _KEPT else IGNORE for name, type_ in names.items()}
