"""The names that feedback may be sent under."""

from whyrec.feedback import TYPE_NAMES
from whyrec.live.mutes import MUTE_TYPES
from whyrec.storage.manifest import Manifest

DROPPED = "dropped"
"""Events under a name whose rows training skipped are accepted, and not kept."""
_CORRECTIONS = ("ignore", "unignore", *MUTE_TYPES)
_KEPT = [name for name in TYPE_NAMES if name not in ("impression", *_CORRECTIONS)]


def feedback_types(manifest: Manifest) -> dict[str, str]:
    """Each name that `/feedback` takes, and the type that it is stored as, or DROPPED.

    In a manifest, the meaning `ignore` says to skip rows, and is not the type of that name.
    """
    names = {name: name for name in _KEPT if name != "interaction"} | manifest.event_names
    types = {name: type_ if type_ in _KEPT else DROPPED for name, type_ in names.items()}
    return types | {name: name for name in _CORRECTIONS if types.get(name, DROPPED) == DROPPED}
