"""The scripts of docs/data.md, on files in the layouts of the public datasets."""

import re

from helpers import ROOT
from label_files import PHOTO, run_import, write_files


def test_documented_recipes_give_importable_directories(tmp_path, monkeypatch):
    objects = dict(objects=[dict(classTitle="broken", points=dict(exterior=[[10, 12], [39, 41]]))])
    for split, name in (("train", "1h"), ("val", "1"), ("train", "2d"), ("train", "2v")):
        write_files(tmp_path / "source/project" / split, {f"img/{name}.jpg": PHOTO, f"ann/{name}.jpg.json": objects})
    metadata = {name: dict(image_filepath=f"images/{name}.jpg", anomaly_class=name) for name in ("Cell", "Diode")}
    write_files(tmp_path, {"module_metadata.json": metadata, "images/Cell.jpg": PHOTO, "images/Diode.jpg": PHOTO})
    monkeypatch.chdir(tmp_path)
    for script in re.findall(r"<<'END'\n(.*?)\nEND", (ROOT / "docs/data.md").read_text("utf-8"), re.DOTALL):
        exec(script, {})

    expected_objects = {name: [("broken", [10, 12, 40, 42])] for name in ("1.jpg", "2d.jpg")}
    assert run_import(tmp_path / "insulators").objects == expected_objects
    crops = run_import(tmp_path / "classes").root.rglob("*.jpg")
    assert sorted(path.parent.name for path in crops) == ["Cell", "Diode"]
