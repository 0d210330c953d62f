import numpy as np
import pytest
from fake_models import FakeModels, draw_scene, write_scene
from PIL import Image

import mmtline
from mmtline.utils.errors import MmtlineError
from mmtline.utils.image_io import read_photo
from mmtline.visualization.previews import STATUS_COLORS_BGR


@pytest.fixture
def inferencer(monkeypatch):
    FakeModels(monkeypatch)
    return mmtline.BoltInferencer("d.pth", "c.pth")


def test_result_holds_the_shown_objects_with_names_and_statuses(inferencer):
    result = inferencer(draw_scene())
    assert list(zip(result.class_names, result.state_names, result.statuses, strict=True)) == [
        ("bolt", "lost", "suspected"),
        ("bolt", "pinned", "healthy"),
        ("plate", "", "fitting"),
    ]
    healthy = result[result.statuses == "healthy"]
    assert (healthy.boxes.tolist(), healthy.state_names.tolist()) == ([[20, 20, 40, 40]], ["pinned"])
    assert "healthy" not in mmtline.BoltInferencer("d.pth", "c.pth", max_miss_rate=0.01)(draw_scene()).statuses


def test_unusable_image_clears_no_bolt(inferencer):
    result = inferencer(draw_scene() // 10)
    assert result.quality_issues == ("dark",)
    assert "healthy" not in result.statuses


def test_every_input_type_gives_the_same_upright_pixels(inferencer, tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    path = tmp_path / "a.png"
    Image.fromarray(np.rot90(draw_scene()[..., ::-1])).save(path, exif=exif)
    with Image.open(path) as image:
        plots = [result.plot() for result in inferencer([path, str(path), image, draw_scene(), read_photo(path)])]
    assert all(np.array_equal(plot, plots[3]) for plot in plots)
    assert tuple(plots[0][139, 200]) == STATUS_COLORS_BGR["suspected"]
    assert inferencer(draw_scene()[..., 0]).size_wh == (400, 300)
    assert inferencer([]) == []


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((8, 8, 3)), "float64"),
        (np.zeros((3, 8, 8), np.uint8), r"\(3, 8, 8\)"),
        (np.zeros((0, 8, 3), np.uint8), r"\(0, 8\)"),
        (b"bytes", "got bytes"),
        ("missing.jpg", "missing.jpg"),
    ],
)
def test_invalid_input_is_named(inferencer, image, message):
    with pytest.raises(MmtlineError, match=message):
        inferencer(image)


def test_data_sample_works_in_mmdetections_visualizer(inferencer, tmp_path):
    from mmdet.visualization import DetLocalVisualizer

    result = inferencer(write_scene(tmp_path / "a.jpg"))
    sample = result.to_data_sample()
    assert (sample.img_path, sample.ori_shape) == (str(tmp_path / "a.jpg"), (300, 400))
    assert sample.pred_instances[sample.pred_instances.scores > 0.85].statuses == ["suspected"]
    visualizer = DetLocalVisualizer()
    visualizer.dataset_meta = dict(classes=inferencer.policy.detector.classes)
    visualizer.add_datasample("a", np.zeros((300, 400, 3), np.uint8), sample, draw_gt=False)
    assert visualizer.get_image()[148:153, 389:392].any()  # the plate's right edge
