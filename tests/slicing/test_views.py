import cv2
import numpy as np
import pytest
from helpers import create_test_image

from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.slicing.views import View, parse_views
from mmtline.utils.errors import MmtlineError


@pytest.mark.parametrize("seed", range(30))
def test_windows_cover_the_photo_with_their_overlap(seed):
    rng = np.random.default_rng(seed)
    size_wh, view = (
        tuple(rng.integers(30, 3000, 2).tolist()),
        View(scale=rng.uniform(0.1, 1.5), window=224, overlap=int(rng.integers(100))),
    )
    boxes = np.array([window.photo_box for window in view.get_windows(size_wh)])
    for axis in (0, 1):
        starts, ends = np.unique(boxes[:, axis]), np.unique(boxes[:, axis + 2])
        assert starts[0] == 0
        assert ends[-1] == pytest.approx(max(size_wh[axis], 224 / view.scale))
        assert ((ends[:-1] - starts[1:]) * view.scale >= view.overlap - 1e-6).all()


@pytest.mark.parametrize(
    ("photo", "size"), [((4288, 2848), (1807, 1200)), ((2848, 4288), (1200, 1807)), ((4000, 1000), (1999, 500))]
)
def test_fit_view_matches_the_paper_input_sizes(photo, size):
    assert View(fit=(1999, 1200)).get_size(photo) == size


@pytest.mark.parametrize("side", [1000, 420, 130])
def test_extracted_window_matches_opencv_resize(side):
    pixels = np.asarray(create_test_image(size=(1000, 500)))
    window = ImagePyramid(pixels).extract_window(View(fit=(side, side)).get_windows((1000, 500))[0])
    assert (
        np.abs(window.astype(int) - cv2.resize(pixels, (side, side // 2), interpolation=cv2.INTER_AREA))[
            1:-1, 1:-1
        ].mean()
        < 1
    )


@pytest.mark.parametrize("views", [[], [dict(scale=1, fit=(9, 9))], [dict(scale=1, overlap=640)], [dict(zoom=2)]])
def test_invalid_views_are_refused(views):
    with pytest.raises(MmtlineError, match="`views`"):
        parse_views(views)


@pytest.mark.parametrize(("photo_wh", "count"), [((4608, 2592), 1), ((8000, 6000), 4), ((300, 9000), 2), ((50, 40), 1)])
def test_enlarged_windows_cover_the_photo_with_at_most_5_percent_extra_pixels(photo_wh, count):
    windows = View(scale=0.26, window=224, overlap=32, widest=1344).get_windows(photo_wh)
    assert len(windows) == count
    assert (windows[-1].photo_box[2:] >= np.subtract(photo_wh, 1e-6)).all()
    (size_wh,) = {window.size_wh for window in windows}
    assert min(size_wh) >= 224 and max(size_wh) <= 1344
    assert count * np.prod(size_wh) <= 1.05 * np.prod(np.multiply(photo_wh, 0.26).clip(224))
