"""A GPU must compute what the CPU does. These skip where there is none."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.support.graphs import CPU, build, planted_task
from whyrec.training.evaluation.users import EvaluationUsers
from whyrec.training.fitting.fitted import fit_task
from whyrec.training.learning.process_group import ProcessGroup
from whyrec.training.learning.trainer import MODELS, Trainer
from whyrec.training.recipes import resolve_settings
from whyrec.training.tensors.feedback import take_batch
from whyrec.training.tensors.sparse import Edges

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
GPU = torch.device("cuda")


class HostTensors(TorchDispatchMode):
    """Collects the operations that make a tensor of more than one number on the host."""

    def __init__(self):
        super().__init__()
        self.operations = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result.is_cpu and result.numel() > 64:
            self.operations.add(str(operation))
        return result


def test_sparse_attention_and_its_gradients_match_the_cpu():
    torch.manual_seed(0)
    rows, columns, vectors = (
        torch.randint(50, (400,)).sort().values,
        torch.randint(50, (400,)),
        torch.randn(50, 8),
    )
    results = []
    for device in (CPU, GPU):
        edges = Edges(rows.to(device), columns.to(device), 50, 50)
        nodes = vectors.to(device, copy=True).requires_grad_()
        output = edges.gather(edges.softmax(edges.dots(nodes, nodes)), nodes)
        output.square().sum().backward()
        results.append([output.cpu(), nodes.grad.cpu()])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize("name", MODELS)
def test_every_tensor_of_a_step_stays_on_the_device(name, recipe):
    task = planted_task(device=GPU)
    model, feedback = build(name, recipe, task), task.feedback
    with HostTensors() as host:
        batch = take_batch(feedback, feedback.users, model.settings.hidden_share)
        (model.ranking_loss(batch) + model.graph_loss()).backward()
    assert not host.operations


def test_a_model_from_the_gpu_is_served_by_numpy_as_well_as_one_from_the_cpu():
    task, figures = planted_task(), []
    users = EvaluationUsers.of(task.valid, 160, task.inventory.hidden)
    for device in (CPU, GPU):
        fitted = fit_task(
            replace(task, device=device), resolve_settings(), Trainer(ProcessGroup(device), 0)
        )
        assert isinstance(fitted.scorer.vectors.item_embeddings, np.ndarray)
        figures.append(users.evaluate(fitted.scorer).headline()["recall@20"])
    assert figures[1] == pytest.approx(figures[0], abs=0.02)
