"""The loop's Adam against `torch.optim.Adam`."""

import torch

from whyrec.training.learning.adam import Adam


def test_it_goes_on_from_a_state_of_torch_adam_as_that_would():
    torch.manual_seed(0)
    theirs = [torch.randn(3, requires_grad=True) for _ in range(3)]
    groups = [{"params": theirs[:2], "lr": 0.1}, {"params": theirs[2:], "lr": 0.01}]
    reference = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)

    def loss(parameters):
        return (parameters[1] * parameters[2]).square().sum()  # the first is never reached

    def step_theirs():
        reference.zero_grad()
        loss(theirs).backward()
        reference.step()

    step_theirs()
    ours = [parameter.detach().clone().requires_grad_() for parameter in theirs]
    optimizer = Adam([(ours[:2], 0.2), (ours[2:], 0.02)], 0.99)
    optimizer.load_state_dict(reference.state_dict())
    for _ in range(3):
        step_theirs()
        loss(ours).backward()
        optimizer.step(0.5)
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    torch.testing.assert_close(optimizer.state_dict()["state"], reference.state_dict()["state"])
