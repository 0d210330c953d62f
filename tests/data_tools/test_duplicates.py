import numpy as np
import pytest
from helpers import save_image
from PIL import Image, ImageDraw

from mmtline.data_tools.duplicates import compute_image_descriptor, find_duplicate_pairs, is_same_picture
from mmtline.data_tools.synthetic.scene import draw_scene


@pytest.mark.parametrize("seed", range(4))
def test_copies_differ_from_photos_of_same_viewpoint(tmp_path, seed):
    scene, other_scene = (
        Image.fromarray(draw_scene(np.random.default_rng([seed, n]), (536, 356))[0]) for n in range(2)
    )
    with_object = scene.copy()
    ImageDraw.Draw(with_object).rectangle((400, 20, 407, 27), fill=(scene.convert("L").getpixel((403, 23)) ^ 128,) * 3)
    original = save_image(scene, tmp_path / "original.jpg", quality=90)
    copies = [
        save_image(scene, tmp_path / "compressed.jpg", quality=35),
        save_image(scene.resize((320, 320), Image.Resampling.BILINEAR), tmp_path / "stretched.jpg"),
        save_image(scene.transpose(Image.Transpose.TRANSPOSE), tmp_path / "transposed.png"),
        save_image(scene.point(lambda value: value * 0.7), tmp_path / "darker.jpg"),
    ]
    paths = [
        original,
        *copies,
        save_image(with_object, tmp_path / "object.jpg"),
        save_image(other_scene, tmp_path / "other.jpg"),
    ]
    pairs = find_duplicate_pairs([compute_image_descriptor(path) for path in paths])
    assert [second for first, second in pairs if first == 0] == [1, 2, 3, 4, 5]
    assert [is_same_picture(original, path) for path in paths[1:]] == [True] * 4 + [False] * 2
