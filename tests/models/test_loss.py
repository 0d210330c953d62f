import math

import pytest
import torch
import torch.nn.functional as F
from mmengine.logging import MessageHub

from mmtline.models.losses.long_tail_losses import BalancedSoftmaxLoss, LDAMLoss
from mmtline.models.losses.supcon_label_loss import Stream, SupConLabelLoss
from mmtline.models.losses.training_progress import get_training_progress

N, TAU, ALPHA, PROGRESS = 6, 5.0, 0.7, 0.4
TABLE_2 = dict(
    constant=0.5, linear=PROGRESS, quadratic=PROGRESS**2, reverse_quadratic=1 - PROGRESS**2, cubic=PROGRESS**3
)


def set_progress(**info):
    MessageHub.get_instance(f"loss{sorted(info.items())}").update_info_dict(info)


def compute_equation_4(v, y):
    total = 0
    for i in range(2 * N):
        denominator = sum(math.exp(v[i] @ v[k] / TAU) for k in range(2 * N) if k != i)
        total += sum(
            math.log(math.exp(v[i] @ v[j] / TAU) / denominator) for j in range(2 * N) if i != j and y[i] == y[j]
        )
    return -total / (2 * N - 1)


def compute_equation_5(v, y, label_vectors):
    total = 0
    for i in range(N):
        terms = [math.exp(v[i] @ label_vectors[y[j]] / TAU) for j in range(N)]
        total += sum(math.log(terms[j] / sum(terms)) for j in range(N) if y[i] == y[j])
    return -total / (2 * N)


@pytest.mark.parametrize(("weighting", "t"), TABLE_2.items())
def test_literal_loss_matches_equations_4_to_9(weighting, t):
    torch.manual_seed(0)
    views, uniform, inverse, label_vectors = (
        torch.randn(2 * N, 8),
        torch.randn(N, 8),
        torch.randn(N, 8),
        torch.randn(3, 8),
    )
    y_uniform, y_inverse = torch.tensor([0, 0, 0, 1, 0, 1]), torch.tensor([2, 2, 1, 2, 0, 2])
    loss = SupConLabelLoss(temperature=TAU, normalize=False, alpha=ALPHA, weighting=weighting, literal=True)
    streams = (
        Stream(loss.compute_similarity(v, label_vectors), y) for v, y in ((uniform, y_uniform), (inverse, y_inverse))
    )
    result = sum(loss(Stream(views, y_uniform.repeat(2)), *streams, PROGRESS).values())
    labcon = t * compute_equation_5(inverse, y_inverse, label_vectors) + (1 - t) * compute_equation_5(
        uniform, y_uniform, label_vectors
    )
    assert result.item() == pytest.approx(labcon + ALPHA * compute_equation_4(views, y_uniform.repeat(2)), rel=1e-5)


def test_default_loss_matches_standard_supcon():
    features, labels = torch.randn(8, 5, requires_grad=True), torch.tensor([0, 1, 0, 2]).repeat(2)
    unit, anchors = F.normalize(features).detach(), []
    for i in range(8):
        terms = {k: math.exp(unit[i] @ unit[k] / 0.1) for k in range(8) if k != i}
        positives = [-math.log(term / sum(terms.values())) for k, term in terms.items() if labels[k] == labels[i]]
        anchors.append(sum(positives) / len(positives))
    loss = SupConLabelLoss().compute_contrastive_loss(Stream(features, labels))
    assert loss.item() == pytest.approx(sum(anchors) / 8, rel=1e-4)
    assert torch.autograd.grad(loss, features)[0].isfinite().all()


def test_normalized_loss_rejects_temperature_above_one():
    with pytest.raises(ValueError, match="normalize=False"):
        SupConLabelLoss(temperature=5)


def test_training_progress_uses_epochs_then_iterations_and_requires_runner():
    set_progress(epoch=3, max_epochs=12, iter=35, max_iters=120)
    assert get_training_progress() == 0.25
    set_progress(epoch=0, max_epochs=1, iter=30, max_iters=60)
    assert get_training_progress() == 0.5
    set_progress()
    with pytest.raises(RuntimeError, match="Runner"):
        get_training_progress()


def test_balanced_softmax_and_ldam_follow_their_formulas():
    logits, labels = torch.zeros(2, 2), torch.tensor([0, 1])
    assert BalancedSoftmaxLoss([90, 10])(logits, labels).item() == pytest.approx(-(math.log(0.9) + math.log(0.1)) / 2)
    ldam, terms = LDAMLoss([16, 1], scale=1), [math.log(1 + math.exp(margin)) for margin in (0.25, 0.5)]
    set_progress(epoch=7, max_epochs=10)
    assert ldam(logits, labels).item() == pytest.approx(sum(terms) / 2)
    set_progress(epoch=8, max_epochs=10)
    assert ldam(logits, labels).item() == pytest.approx((terms[0] + 16 * terms[1]) / 17, rel=1e-3)


def test_similarity_stays_float32_under_autocast():
    embeddings = torch.full((2, 8), 200.0)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        similarity = SupConLabelLoss(temperature=TAU, normalize=False).compute_similarity(embeddings, embeddings)
    assert (similarity.dtype, similarity[0, 0].item()) == (torch.float32, 8 * 200 * 200 / TAU)
