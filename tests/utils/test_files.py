import pytest

from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import create_directory_atomically, read_json, read_text, write_atomically


def test_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("old")
    with pytest.raises(MmtlineError, match="Close any program"), write_atomically(path) as temp_path:
        temp_path.write_text("new")
        raise PermissionError(13, "Permission denied")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_second_writer_of_a_directory_is_refused_and_harms_nothing(tmp_path):
    with create_directory_atomically(tmp_path / "out") as directory:
        (directory / "a.txt").touch()
        with pytest.raises(MmtlineError, match="another command"), create_directory_atomically(tmp_path / "out"):
            pass
    with pytest.raises(MmtlineError, match="not an empty directory"), create_directory_atomically(tmp_path / "out"):
        pass
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.txt", "out"]


@pytest.mark.parametrize("read", [read_text, read_json])
def test_gbk_file_is_refused_with_the_conversion_command(tmp_path, read):
    (tmp_path / "a.json").write_bytes('["螺栓缺销"]'.encode("gbk"))
    with pytest.raises(MmtlineError, match="iconv -f GBK"):
        read(tmp_path / "a.json")
