"""From lists and click probabilities to the figures of the report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Literal, Self

import numpy as np

from whyrec.arrays import Flags, Floats, Ints
from whyrec.feedback import Kind
from whyrec.history import History
from whyrec.score.scoring import Scorer
from whyrec.training.dataset import Holdout, among
from whyrec.training.evaluation import metrics
from whyrec.training.evaluation.clicks import labelled_items
from whyrec.training.evaluation.replayed import Replayed
from whyrec.training.evaluation.rules import Rule, SimpleRules
from whyrec.training.evaluation.users import KS, MEASURES, EvaluationUsers, Outcome
from whyrec.training.report.figures import (
    ClickQuality,
    Clicks,
    Estimate,
    Group,
    ListedItem,
    Quality,
    Ranking,
    Replay,
)

GROUP_EDGES = (0, 1, 5, 15, 50, 150)
N_MOST_LISTED = 10


@dataclass(frozen=True)
class Trial:
    """For the users of one holdout: the served lists, the popular ones and those of `rule`."""

    users: EvaluationUsers
    n_eligible: int
    ours: Outcome
    popular: Outcome
    rule: Rule
    rival: Outcome

    @classmethod
    def of(
        cls, users: EvaluationUsers, n_eligible: int, scorer: Scorer, rules: SimpleRules, rule: Rule
    ) -> Self:
        """Rank for `users`, who may be a sample of `n_eligible`."""
        popular = rules.evaluate(Rule(), users)
        rival = popular if rule == Rule() else rules.evaluate(rule, users)
        return cls(users, n_eligible, users.evaluate(scorer), popular, rule, rival)


@dataclass(frozen=True)
class Meter:
    """What figures depend on besides the lists."""

    item_ids: Sequence[str]
    titles: Sequence[str | None]
    hidden: Flags
    sampled_negatives: bool
    """Then a held-out row that is not a like says nothing of what the user likes."""

    def quality(self, outcome: Outcome, ks: Sequence[int] = (metrics.K,)) -> Quality:
        """Every measure of some users' lists, at each list length in `ks`."""
        critics = outcome[outcome.n_unwanted > 0]
        not_liked = metrics.recall(critics.unwanted[:, : metrics.K], critics.n_unwanted)
        return Quality(
            measures={
                f"{measure}@{k}": Estimate.of(outcome.per_user(measure, k))
                for measure in MEASURES
                for k in ks
            },
            coverage=np.count_nonzero(self._listings(outcome)) / max((~self.hidden).sum(), 1),
            not_liked=None if self.sampled_negatives or not critics else Estimate.of(not_liked),
        )

    def ranking(self, split: Literal["test", "valid"], trial: Trial) -> Ranking:
        """The report's ranking figures, for whyrec, popularity and the strongest simple rule."""
        ours, popular, rival = trial.ours, trial.popular, trial.rival
        groups = [
            Group(
                history=_range_name(least, limit),
                n_users=int(members.sum()),
                whyrec=self.quality(ours[members]),
                popularity=self.quality(popular[members]),
                rival=self.quality(rival[members]),
            )
            for least, limit in pairwise([*GROUP_EDGES, np.inf])
            if (members := (least <= ours.history_lengths) & (ours.history_lengths < limit)).any()
        ]
        shares = self._listings(ours) / len(ours)
        return Ranking(
            split=split,
            n_users=len(ours),
            n_eligible_users=trial.n_eligible,
            whyrec=self.quality(ours, KS),
            popularity=self.quality(popular, KS),
            rule=trial.rule.name,
            half_life_seconds=trial.rule.half_life_seconds,
            rival=self.quality(rival, KS),
            gain=paired_gain(ours, rival),
            groups=groups,
            most_listed=[
                ListedItem(item=self.item_ids[item], title=self.titles[item], share=shares[item])
                for item in np.argsort(-shares, kind="stable")[:N_MOST_LISTED]
                if shares[item]
            ],
        )

    def _listings(self, outcome: Outcome) -> Ints:
        """How many of the top-20 lists hold each item."""
        items = outcome.lists[:, : metrics.K]
        return np.bincount(items[items >= 0], minlength=len(self.hidden))


def _range_name(least: float, limit: float) -> str:
    if limit == np.inf:
        return f"{least} or more"
    return f"{least} to {limit - 1}" if least else "none"


def paired_gain(ours: Outcome, theirs: Outcome) -> dict[str, Estimate]:
    """How far our Recall@20 and NDCG@20 are above theirs, for the same users."""
    return {
        f"{measure}@{metrics.K}": Estimate.of(ours.per_user(measure) - theirs.per_user(measure))
        for measure in ("recall", "ndcg")
    }


def replay_figures(split: Literal["test", "valid"], replayed: Replayed) -> Replay:
    """whyrec's and the live trends rule's figures in a replay, and the gain paired by user."""
    ours, theirs = replayed.per_user(replayed.ours), replayed.per_user(replayed.rule)
    return Replay(
        split=split,
        n_users=replayed.n_users,
        n_events=len(replayed.users),
        follows_trends=replayed.follows_trends,
        whyrec={name: Estimate.of(values) for name, values in ours.items()},
        rival={name: Estimate.of(values) for name, values in theirs.items()},
        gain={name: Estimate.of(ours[name] - theirs[name]) for name in ours},
    )


def click_figures(
    predict: Callable[[History, Ints], Floats],
    holdout: Holdout,
    scorer: Scorer,
    n_trained_users: int,
    *,
    relative: bool,
    most_users: int | None = None,
) -> Clicks | None:
    """None unless the holdout has both labels on items that the model knows."""
    rows = holdout.targets[holdout.targets.items < scorer.n_items]
    if not scorer.blend.repeats:
        rows = rows[~among(rows.pairs, np.sort(holdout.history.pairs))]
    if rows.is_like.all() or not rows.is_like.any():
        return None
    everyone, with_a_like = [], []
    users = labelled_items(Holdout(holdout.history, rows), scorer.n_items)
    for history, items, liked in islice(users, most_users):
        if (history.user_index or 0) >= n_trained_users:
            history = replace(history, user_index=None)
        everyone.append((predict(history, items), liked))
        if (history.kinds == Kind.LIKE.value).any():
            with_a_like.append(everyone[-1])
    if (overall := _click_quality(everyone)) is None:
        return None
    return Clicks(
        n_eligible_users=len(np.unique(rows.users)),
        n_rows_left_out=len(holdout.targets) - len(rows),
        relative=relative,
        all_users=overall,
        users_with_a_like=_click_quality(with_a_like),
    )


def _click_quality(users: list[tuple[Floats, Flags]]) -> ClickQuality | None:
    if not users:
        return None
    chances, labels = map(np.concatenate, zip(*users, strict=True))
    if labels.all() or not labels.any():
        return None
    return ClickQuality(
        n_users=len(users),
        n_rows=len(labels),
        auc=metrics.auc(chances, labels),
        accuracy=float(np.mean((chances >= 0.5) == labels)),
        log_loss=metrics.log_loss(chances, labels),
    )
