"""Each question, answered by fitting a rival and evaluating both on the same users."""

from dataclasses import replace

from whyrec.errors import DataError
from whyrec.storage.manifest import Manifest
from whyrec.training.comparisons.ials import tuned_ials
from whyrec.training.comparisons.without import muted, without_graph, without_negatives
from whyrec.training.data.loaded import Dataset
from whyrec.training.data.options import ReadOptions
from whyrec.training.data.split import split_for_training
from whyrec.training.dataset import Holdout
from whyrec.training.evaluation.users import EvaluationUsers, Outcome
from whyrec.training.fitting.calibration import calibrate
from whyrec.training.fitting.fitted import fit_task
from whyrec.training.learning.process_group import ProcessGroup, pick_device
from whyrec.training.learning.trainer import Trainer
from whyrec.training.progress import say
from whyrec.training.recipes import recorded_settings
from whyrec.training.report.assessment import assess
from whyrec.training.report.figures import Comparison, Estimate, Figures
from whyrec.training.report.inputs import describe_inputs
from whyrec.training.report.measuring import paired_gain
from whyrec.training.report.wording import estimate_text
from whyrec.training.tensors.task import Task

QUESTIONS = {
    "ials": ("Is whyrec better than a tuned matrix factorisation?", "Tuned iALS"),
    "graph": ("Did the knowledge graph help?", "whyrec without the graph"),
    "negatives": ("Did the negative feedback help?", "whyrec without negative feedback"),
}
FITTED_AGAIN = (
    "The model was fitted again for these figures, with its settings and seed and without the "
    "held-out rows, so that every comparison is like with like."
)


def full_figures(
    manifest: Manifest, dataset: Dataset, reading: ReadOptions, notes: list[str], device: str
) -> Figures:
    """The figures of `evaluate --full`: the model fitted again on `dataset`, beside its rivals."""
    split = split_for_training(dataset, reading, manifest.seed)
    if (holdout := split.test) is None or not holdout.targets.is_like.any():
        raise DataError("--full compares models on test likes, and this data has none.")
    settings, group = recorded_settings(manifest.settings), ProcessGroup(pick_device(device))
    trainer, task = Trainer(group, manifest.seed), Task.of(dataset, split, group.device)
    say("Fitting the model again.")
    fitted = fit_task(task, settings, trainer)
    calibration = calibrate(fitted, reading.negatives == "sampled")
    notes = [
        FITTED_AGAIN,
        *notes,
        split.method,
        *describe_inputs(task.rows, task.inventory, settings),
    ]
    assessment = assess(fitted, split, notes, calibration)
    figures, meter = assessment.figures(manifest), assessment.meter(manifest)
    users, ours = assessment.trials["test"].users, assessment.trials["test"].ours
    del fitted, assessment

    def compared(name: str, theirs: Outcome, detail: str = "") -> Comparison:
        (question, rival), gain = QUESTIONS[name], paired_gain(ours, theirs)
        quality, answer = meter.quality(theirs), plain_answer(gain) + detail
        return Comparison(question=question, answer=answer, rival=rival, quality=quality, gain=gain)

    def absent(name: str, answer: str) -> Comparison:
        return Comparison(question=QUESTIONS[name][0], answer=answer, rival=QUESTIONS[name][1])

    def refitted(name: str, lesser: Task, holdout_used: Holdout) -> Comparison:
        say(f"Fitting {QUESTIONS[name][1]}.")
        histories = EvaluationUsers.of(holdout_used, users.n_trained_users, users.hidden).histories
        scorer = fit_task(lesser, settings, trainer).scorer
        return compared(name, replace(users, histories=histories).evaluate(scorer))

    say("Tuning iALS.")
    rival, chosen = tuned_ials(task, holdout, users, manifest.seed)
    how = "tuned on validation to" if split.valid else "not tuned, for lack of validation:"
    values = ", ".join(f"{name} {value:g}" for name, value in chosen.items())
    comparisons = {
        "ials": compared("ials", rival, f" iALS was {how} {values}."),
        "graph": refitted("graph", without_graph(task), holdout)
        if len(task.inventory.graph.tails)
        else absent("graph", "This data has no facts."),
        "negatives": refitted("negatives", without_negatives(task), muted(holdout))
        if not task.rows.is_like.all()
        else absent("negatives", "This data has no negative feedback."),
    }
    return figures.model_copy(update={"comparisons": comparisons})


def plain_answer(gain: dict[str, Estimate]) -> str:
    """NDCG@20 decides, so that one question gets one test."""
    ndcg, recall = gain["ndcg@20"], gain["recall@20"]
    opening = {1: "Yes.", 0: "Not measurably.", -1: "No, the reverse."}[ndcg.sign]
    if ndcg.margin is None:
        opening = "There are too few users to tell."
    return (
        f"{opening} The gain is {estimate_text(ndcg, '+.4f')} in NDCG@20 and "
        f"{estimate_text(recall, '+.4f')} in Recall@20."
    )
