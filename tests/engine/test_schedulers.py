import pytest
import torch
from mmengine.logging import MessageHub

from mmtline.engine.schedulers import WarmCosineLR
from mmtline.utils.errors import MmtlineError


def create_optimizer():
    return torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=2.0)


def test_schedule_without_warmup_equals_torch_cosine_annealing():
    MessageHub.get_current_instance().update_info("max_iters", 10)
    optimizers = [create_optimizer(), create_optimizer()]
    schedulers = [WarmCosineLR(optimizers[0], warmup=0), torch.optim.lr_scheduler.CosineAnnealingLR(optimizers[1], 10)]
    for _ in range(11):
        actual, expected = (optimizer.param_groups[0]["lr"] for optimizer in optimizers)
        assert actual == pytest.approx(expected, abs=1e-12)
        for optimizer, scheduler in zip(optimizers, schedulers, strict=True):
            optimizer.step()
            scheduler.step()


@pytest.mark.parametrize(("name", "value"), [("warmup", -0.1), ("warmup", 500), ("begin", 5), ("by_epoch", True)])
def test_arguments_that_would_be_ignored_are_refused(name, value):
    with pytest.raises(MmtlineError, match=f"{name}.*{value}"):
        WarmCosineLR(create_optimizer(), **{name: value})
