"""The processes of one training run. Under `torchrun` there are several; otherwise just one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from whyrec.errors import SettingsError

Value = TypeVar("Value")
WAIT_FOR_LEADER = timedelta(hours=12)


@dataclass(frozen=True)
class ProcessGroup:
    """Rank 0 leads: it reads, chooses and publishes. Every rank computes gradients."""

    device: torch.device
    rank: int = 0
    size: int = 1
    gradient_group: Any = None

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def from_leader(self, value: Value) -> Value:
        """The leader's value, on every rank."""
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its mean over the ranks."""
        if self.size > 1:
            joined = torch.cat([tensor.flatten() for tensor in tensors]).div_(self.size)
            distributed.all_reduce(joined, group=self.gradient_group)
            for tensor, mean in zip(
                tensors, joined.split([t.numel() for t in tensors]), strict=True
            ):
                tensor.copy_(mean.view_as(tensor))


def pick_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise SettingsError("--device cuda was given, but torch finds no GPU. Use auto or cpu.")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))


@contextmanager
def join_process_group(device: torch.device) -> Iterator[ProcessGroup]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield ProcessGroup(device)
        return
    # Orders travel over gloo, which can wait for hours while the leader reads and blends.
    distributed.init_process_group("gloo", timeout=WAIT_FOR_LEADER)
    try:
        gradient_group = None
        if device.type == "cuda":
            torch.cuda.set_device(device)
            gradient_group = distributed.new_group(backend="nccl")
        yield ProcessGroup(
            device, distributed.get_rank(), distributed.get_world_size(), gradient_group
        )
    finally:
        distributed.destroy_process_group()
