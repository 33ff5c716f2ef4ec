"""The processes of one training run. Under `torchrun` there are several; otherwise just one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from whyrec.errors import SettingsError, TrainingError
from whyrec.training.progress import say

Value = TypeVar("Value")
WAIT_FOR_LEADER = timedelta(hours=12)


@dataclass(frozen=True)
class ProcessGroup:
    """This process's place among those of the run.

    Rank 0 is the leader: it reads the data, chooses settings and publishes. Every rank computes
    gradients.
    """

    device: torch.device
    rank: int = 0
    size: int = 1
    gradient_group: Any = None

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def from_leader(self, value: Value) -> Value:
        """Return the leader's value on every rank. The others wait here until the leader calls."""
        box = [value]
        if self.size > 1:
            with _reporting_lost_ranks():
                distributed.broadcast_object_list(box)
        return box[0]

    def finish(self) -> None:
        """Wait until every rank has called this. Raise a TrainingError if one has stopped."""
        if self.size > 1:
            with _reporting_lost_ranks():
                distributed.all_reduce(torch.zeros(1))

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
    """Return this process's device for `auto`, `cpu` or `cuda`.

    `auto` takes the GPU only if torch can compute on it. `cuda` raises a SettingsError otherwise.
    """
    if name == "cuda" and not torch.cuda.is_available():
        raise SettingsError("--device cuda was given, but torch finds no GPU. Use auto or cpu.")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    gpu = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
    try:
        # torch calls a GPU available even if it was built without kernels for it.
        torch.ones(2, device=gpu).sum().item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        problem = f"torch {torch.__version__} cannot compute on {gpu}: {cause}."
        if name == "cuda":
            raise SettingsError(
                f"{problem} Install a build of torch that supports this GPU, or use --device cpu."
            ) from None
        say(f"{problem} Using the CPU.")
        return torch.device("cpu")
    return gpu


@contextmanager
def join_process_group(device: torch.device) -> Iterator[ProcessGroup]:
    """Connect to the other processes that `torchrun` started, if any, for the length of the block.

    The group trains on GPUs only if every process has one.
    """
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield ProcessGroup(device)
        return
    # Jobs travel over gloo, which can wait for hours while the leader reads or publishes.
    distributed.init_process_group("gloo", timeout=WAIT_FOR_LEADER)
    try:
        n_without_gpu, gradient_group = torch.tensor(int(device.type != "cuda")), None
        distributed.all_reduce(n_without_gpu)
        if n_without_gpu:
            device = torch.device("cpu")
        else:
            torch.cuda.set_device(device)
            gradient_group = distributed.new_group(backend="nccl")
        yield ProcessGroup(
            device, distributed.get_rank(), distributed.get_world_size(), gradient_group
        )
    finally:
        distributed.destroy_process_group()


@contextmanager
def _reporting_lost_ranks() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise TrainingError(
            f"Another process of this run stopped, and its own log says why. ({error})"
        ) from error
