"""The trained networks as parts of the score: each one gives a block."""

from whyrec.training.parts.base import FitContext, Learned
from whyrec.training.progress import say


def fit(context: FitContext) -> Learned:
    """Train each network in the settings. A second fit stops at the first one's best epoch."""
    task, settings, learned = context.task, context.settings, Learned()
    for name in settings.models:
        last_epoch = context.previous.curves[name].best_epoch if context.previous else None
        trained = context.trainer.train(name, getattr(settings, name), task, last_epoch)
        curve = trained.curve
        learned |= Learned(
            blocks={name: trained.model.block(task.feedback)},
            arrays=trained.model.extra_arrays(task.feedback, task.inventory.graph),
            curves={name: curve},
        )
        say(f"Trained {name}: kept epoch {curve.best_epoch}, {curve.step_seconds:.1f} s in steps.")
    return learned
