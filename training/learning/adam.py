"""Torch's fused Adam, without `torch.optim.Optimizer`, which imports the compiler (1.5 s)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """`groups` are parameters with their learning rate."""

    def __init__(self, groups: Sequence[tuple[Sequence[Tensor], float]], beta2: float) -> None:
        self._groups, self._beta2 = groups, beta2
        self._parameters = [parameter for members, _ in groups for parameter in members]
        self._moments: dict[Tensor, dict[str, Tensor]] = {}

    @torch.no_grad()
    def step(self, pace: float) -> None:
        """Follow the gradients at `pace` times each learning rate, and clear them."""
        for members, rate in self._groups:
            reached = [parameter for parameter in members if parameter.grad is not None]
            moments = [self._moments_of(parameter) for parameter in reached]
            adam(
                reached,
                [parameter.grad for parameter in reached if parameter.grad is not None],
                [each["exp_avg"] for each in moments],
                [each["exp_avg_sq"] for each in moments],
                [],
                [each["step"] for each in moments],
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=self._beta2,
                lr=rate * pace,
                weight_decay=0,
                eps=1e-8,
                maximize=False,
            )
            for parameter in reached:
                parameter.grad = None

    def state_dict(self) -> dict[str, Any]:
        """Laid out as `torch.optim.Adam` does, which wrote the first release's checkpoints."""
        numbered = enumerate(self._parameters)
        return {"state": {n: self._moments[p] for n, p in numbered if p in self._moments}}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for number, moments in saved["state"].items():
            for name, moment in self._moments_of(self._parameters[number]).items():
                moment.copy_(moments[name])

    def _moments_of(self, parameter: Tensor) -> dict[str, Tensor]:
        if parameter not in self._moments:
            self._moments[parameter] = {
                "step": parameter.new_zeros(()),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
        return self._moments[parameter]
