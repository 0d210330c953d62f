import numpy as np
import pytest
from mmdet.structures.bbox import HorizontalBoxes

from mmtline.datasets.transforms.augmentations import RandomExposure, RandomTranspose


@pytest.mark.parametrize("size_hw", [(40, 40), (40, 60)])
def test_transposed_box_encloses_its_object(size_hw):
    image = np.zeros((*size_hw, 3), np.uint8)
    image[5:12, 20:36] = 255
    results = RandomTranspose(prob=1)(dict(img=image, gt_bboxes=HorizontalBoxes([[20.0, 5, 36, 12]])))
    rows, columns = np.nonzero(results["img"][..., 0])
    assert results["gt_bboxes"].numpy().tolist() == [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]
    assert (results["img"].shape, rows.min()) == (image.shape, 20 if size_hw == (40, 40) else 5)


def test_gamma_spans_its_range_and_keeps_black_and_white():
    np.random.seed(0)
    transform = RandomExposure(brightness=(1, 1), gamma=2, noise_variance=0, prob=1)
    image = np.array([0, 64, 255], np.uint8).repeat(3).reshape(1, 3, 3)
    black, gray, white = np.array([transform(dict(img=image))["img"][0, :, 0] for _ in range(300)]).T
    assert (set(black), set(white)) == ({0}, {255})
    assert (gray.min(), gray.max()) == pytest.approx((255 / 16, 255 / 2), abs=2)
