import numpy as np
import torch
from scipy.signal.windows import gaussian

from mmtline.models.heads import StandardizedPooling


def test_center_weights_are_scipys_gaussian_window():
    features = torch.randn(2, 3, 6, 6, generator=torch.Generator().manual_seed(0))
    window = gaussian(6, 0.45 * 6 / 2)
    (pooled,) = StandardizedPooling(3, center_sigma=0.45).eval()((features,))
    np.testing.assert_allclose(
        pooled, (features.numpy() * np.outer(window, window) / window.sum() ** 2).sum((2, 3)), atol=1e-5
    )
