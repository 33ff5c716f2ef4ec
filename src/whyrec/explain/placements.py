"""The reasons for items in the buy-again and bought-together lists."""

from whyrec.explain.templates import Templates
from whyrec.feedback import TYPE_NAMES


def again_reason(templates: Templates, event_type: int, n_times: int) -> str:
    """The sentence for an item that the user has had `n_times`, by events of this `EventType`."""
    verb = getattr(templates.verbs, TYPE_NAMES[event_type], templates.verbs.mixed)
    if n_times > 1:
        return templates.sentences.again_often.format(verb=verb, count=n_times)
    return templates.sentences.again_once.format(verb=verb)


def together_reason(templates: Templates, name: str) -> str:
    """The sentence for an item that often shares a basket or a session with the one named."""
    return templates.sentences.together.format(item=name)
