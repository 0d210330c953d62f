from helpers import create_test_image, save_image, write_split
from PIL import ImageDraw

from mmtline.cli import main
from mmtline.data_tools.validation import validate_dataset
from mmtline.utils.image_io import read_photo

BOX = [5, 5, 20, 20]


def test_check_reports_leaks_repeated_boxes_and_missing_classes(tmp_path, capsys):
    root = tmp_path / "data"
    write_split(root, "train", {"a.jpg": [("pin", BOX), ("pin", BOX), ("销钉", [0, 0, 90, 50])], "b.jpg": []})
    write_split(root, "val", {"c.jpg": [("pin", BOX), ("pin", [40, 5, 9, 9], True)]})
    assert validate_dataset(root).errors == []
    save_image(create_test_image(list(b"a.jpg")).transpose(0), root / "images/c.jpg", quality=60)
    assert main(["data", "check", str(root), "--config", "cpu/cie_jhr_swin", "--out", str(tmp_path / "out")]) == 1
    output = capsys.readouterr().out
    for text in (
        "1 faults",
        "is the same picture as",
        "2 times",
        "scored: 1",
        "val has no objects of ['销钉']",
        "no test split",
        "pin, has a median long side of 89.6 px",
    ):
        assert text in output
    for name in ("class_counts", "box_sizes", "samples"):
        assert read_photo(tmp_path / "out" / f"{name}.png").std() > 5


def test_same_viewpoint_is_a_warning_and_missing_photo_is_one_error(tmp_path):
    write_split(tmp_path, "train", {"a.jpg": [("pin", BOX)], "b.jpg": []}, size=(320, 240))
    write_split(tmp_path, "val", {"c.jpg": [("pin", BOX)]}, size=(320, 240))
    image = create_test_image(list(b"a.jpg"), (320, 240))
    ImageDraw.Draw(image).rectangle((100, 100, 106, 106), fill="white")
    save_image(image, tmp_path / "images/c.jpg")
    (tmp_path / "images/b.jpg").unlink()
    report = validate_dataset(tmp_path)
    assert ["b.jpg" in error for error in report.errors] == [True]
    assert sum("same viewpoint" in warning for warning in report.warnings) == 1


def test_crop_dataset_is_counted_by_class(crops):
    assert validate_dataset(crops).counts["train", "bolt_plain"] == len(list((crops / "train/bolt_plain").iterdir()))
