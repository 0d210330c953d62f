"""The output directory, and several sources in one import."""

import pytest
from helpers import create_test_image
from label_files import BOX, PHOTO, create_coco, create_voc, run_import, write_files

from mmtline.cli import main
from mmtline.data_tools.coco import load_split
from mmtline.data_tools.importers import Event, import_labels
from mmtline.utils.errors import MmtlineError

SOURCE = {"T/a.jpg": PHOTO, "T/a.xml": create_voc("pin")}


def test_link_copies_no_photo(tmp_path, monkeypatch):
    write_files(tmp_path / "in", SOURCE)
    monkeypatch.chdir(tmp_path)
    assert main(["data", "import", "in", "--out", "out", "--link"]) == 0
    assert (tmp_path / "out/images/T/a.jpg").readlink() == (tmp_path / "in/T/a.jpg").resolve()
    assert load_split(tmp_path / "out", "train").photos[0].boxes.tolist() == [BOX]
    assert not (run_import(tmp_path / "out", output_name="copy").root / "images/T/a.jpg").is_symlink()


def test_second_import_into_same_directory_is_refused_and_harmless(tmp_path):
    root = write_files(tmp_path / "in", SOURCE)

    def start_second_import(items, total):
        with pytest.raises(MmtlineError, match="another command"):
            import_labels([root], tmp_path / "out")
        return items

    import_labels([root], tmp_path / "out", progress=start_second_import)
    assert len(load_split(tmp_path / "out", "train").photos) == 1


def test_later_source_corrects_its_classes_and_keeps_the_split(tmp_path):
    splits = dict(train={"a.jpg": ["ring"]}, val={"b.jpg": ["ring", "bolt_pinned"]})
    files = {f"{split}.json": create_coco(photos) for split, photos in splits.items()}
    first = write_files(tmp_path / "first", files | {"a.jpg": PHOTO, "b.jpg": create_test_image(1)})
    corrections = {
        "x.jpg": create_test_image(1),
        "x.xml": create_voc("bolt_pin_lost"),
        "a.jpg": create_test_image(2),
        "a.xml": create_voc(),
    }
    dataset = run_import(first, write_files(tmp_path / "second", corrections))
    assert dataset.splits == {"a.jpg": "train", "a_2.jpg": "train", "b.jpg": "val"}
    assert dataset.names["b.jpg"] == ["ring", "bolt_pin_lost"]
    assert dataset.log[Event.REPLACED_LABELS] == ["b.jpg: 1 boxes removed, 1 added"]


def test_control_characters_do_not_reach_the_terminal(tmp_path, capsys):
    files = {"a.jpg": PHOTO, "x.json": create_coco({"a.jpg": ["\x1b[2Jpin"], "\x1b[31m.jpg": []})}
    assert main(["data", "import", str(write_files(tmp_path / "in", files)), "--out", str(tmp_path / "out")]) == 0
    output = capsys.readouterr().out
    assert "\x1b" not in output
    assert "\\x1b[31m.jpg" in output
