"""What each model has to work with, in a sentence."""

from whyrec.training.dataset import Interactions, Inventory
from whyrec.training.settings import Settings


def describe_inputs(rows: Interactions, inventory: Inventory, settings: Settings) -> list[str]:
    """One sentence for each network in the settings, on the data that it learns from."""
    n_likes = int(rows.is_like.sum())
    n_negative, n_facts = len(rows) - n_likes, len(inventory.graph.tails) // 2
    facts, likes = f"{n_facts:,} facts", f"{n_likes:,} likes"
    notes = {
        "kgat": f"KGAT has {likes} and {facts}."
        if n_facts
        else f"KGAT has {likes} and no facts, so it attends over feedback alone.",
        "ripple": f"Ripple attention has {likes} and {facts}."
        if n_facts
        else f"Ripple attention has {likes} and no facts, so its ripples follow co-liked items.",
        "sigformer": f"SIGformer has {likes} and {n_negative:,} negative edges."
        if n_negative
        else f"SIGformer has {likes} and no negative edges, so its graph is unsigned.",
    }
    return [notes[name] for name in settings.models]
