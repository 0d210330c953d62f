"""Against a loopback server: the real source is not part of the tests."""

import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from helpers import create_test_image, save_image, write_split

from mmtline.cli import main
from mmtline.data_tools import line_photos
from mmtline.data_tools.coco import load_split, read_coco
from mmtline.structures.annotations import SPLITS


class PhotoHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.requests.append((self.path, start))
        body = (self.server.root / self.path[1:]).read_bytes()[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:500] if (self.path, start) == self.server.truncated_request else body)


@pytest.fixture
def server(tmp_path, monkeypatch):
    for split in SPLITS:
        write_split(tmp_path / "source", split, {f"{split}.jpg": [("bolt", [1, 1, 9, 9])]})
    (tmp_path / "source/LABELLING.md").write_text("rules")
    monkeypatch.setattr(line_photos, "LABELS", tmp_path / "source")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), PhotoHandler) as http:
        http.root, http.requests, http.truncated_request = tmp_path / "source/images", [], None
        http.command = [
            "data",
            "get",
            "line-photos",
            "--out",
            str(tmp_path / "out"),
            "--source",
            f"http://127.0.0.1:{http.server_port}",
        ]
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield http
        http.shutdown()


def test_interrupted_download_resumes_mid_file(server, tmp_path, capsys):
    server.truncated_request = ("/val.jpg", 0)
    assert main(server.command) == 1
    assert not (tmp_path / "out/train.json").exists()
    assert main(server.command) == 0
    assert server.requests == [("/train.jpg", 0), ("/val.jpg", 0), ("/val.jpg", 500), ("/test.jpg", 0)]
    assert len(load_split(tmp_path / "out", "val").photos) == 1
    assert "states no licence" in capsys.readouterr().out


def test_download_rejects_photo_of_wrong_size(server, tmp_path, capsys):
    save_image(create_test_image(size=(50, 50)), server.root / "train.jpg")
    assert main(server.command) == 1
    assert "is not the photo that was labelled" in capsys.readouterr().err
    assert not list((tmp_path / "out/images").iterdir())


def test_bundled_labels_are_complete():
    splits = [read_coco(line_photos.LABELS / f"{split}.json") for split in SPLITS]
    assert [(len(split.photos), split.errors) for split in splits] == [(71, []), (14, []), (22, [])]
    assert Counter(name for photo in splits[0].photos for name in photo.names)["bolt_pin_lost"] == 4
