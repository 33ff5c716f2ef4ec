"""The names that feedback may be sent under."""

from whyrec.feedback import EVENT_MEANINGS
from whyrec.live.merge import UNDO
from whyrec.storage.manifest import Manifest


def feedback_types(manifest: Manifest) -> dict[str, str]:
    """Each name that `/feedback` takes, and the type that it is stored as."""
    names = {name: name for name in (*EVENT_MEANINGS, UNDO)} | manifest.event_names
    return {name: UNDO if type_ == "return" else type_ for name, type_ in names.items()}
