import numpy as np
import pytest
from pyproj import Geod

from mmtline.inspection.records import CameraMetadata, Tower
from mmtline.inspection.tower_list import read_tower_list
from mmtline.inspection.towers import NO_TOWER, TowerIndex
from mmtline.utils.errors import MmtlineError

TOWERS = [Tower("007", 30.5, 114.25), Tower("二号塔", -1.25, -70.0)]


@pytest.fixture
def read_list(tmp_path):
    def read(content, columns=None):
        (tmp_path / "towers.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_tower_list(tmp_path / "towers.csv", columns)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "name,latitude,longitude\n007,30.5,114.25\n二号塔,-1.25,-70\n",
        "\ufeffLine 7, 2026\r\n\r\nLON;Tower ID;Lat (deg)\r\n114,25;007;30,5\r\n;;\r\n-70,0;二号塔;-1,25\r\n",
        'sep=,\nid,杆塔号,纬度,经度\n1, 007 ,"30,5",114.25\n2,二号塔,1.25 S,70°W',
        "name\tlat\tlng\r007\t３０．５\t114.25\r二号塔\t−1.25\t-70\r",
    ],
)
def test_spreadsheet_dialects_give_the_same_towers(read_list, text):
    assert read_list(text).towers == TOWERS


@pytest.mark.parametrize(
    ("header", "row", "headings"),
    [
        ("ID,Pole Number,GPS Lat,GPS Long", "1,N9,30.5,114.3", ["Pole Number", "GPS Lat", "GPS Long"]),
        ("ID,Structure No.,Latitude,Longitude", "1,N9,30.5,114.3", ["Structure No.", "Latitude", "Longitude"]),
        ("@id\t@lat\t@lon\tref", "7001\t30.5\t114.3\tN9", ["ref", "@lat", "@lon"]),
        ("X,Y,fid,name", "114.3,30.5,1,N9", ["name", "Y", "X"]),
        ("X,Y,name,lat,lon", "500100,3374000,N9,30.5,114.3", ["name", "lat", "lon"]),
        ("序号,线路名称,杆塔编号,经度,纬度", "1,一号线,N9,114.3,30.5", ["杆塔编号", "纬度", "经度"]),
    ],
)
def test_register_and_gis_headings_are_recognized(read_list, header, row, headings):
    assert read_list(f"{header}\n{row}") == ([Tower("N9", 30.5, 114.3)], headings)


def test_columns_can_be_named(read_list):
    text = "name,Asset,Breite,Länge\nLine 7,N9,30.5,114.3"
    assert read_list(text, ["asset", "Breite", "Länge"]).towers == [Tower("N9", 30.5, 114.3)]
    with pytest.raises(MmtlineError, match="no header row with the columns Mast, Breite, Länge"):
        read_list(text, ["Mast", "Breite", "Länge"])
    with pytest.raises(MmtlineError, match="three different headings"):
        read_list(text, ["Asset", "Breite", "Breite"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("T1,30.5,114.25", "no header row"),
        ("name,lat,lon\nT1,114.25,30.5", "line 2.*columns' order"),
        ("name,X,Y\nT1,500100,3374000", "line 2.*WGS 84"),
        ("name,lat,lon\nT1,30,5,114,25", "line 2 has more cells"),
        ("name,lat,lon\nT1,,", "line 2.*decimal degrees"),
        ("name,lat,lon\nT1,1,2\nT1,3,4", "line 3.*two positions"),
        ("name,lat,lon\nT1,1,2\nTotal,1,2", "line 3.*summary"),
        ("name,lat,lon\n塔,1,2".encode("gbk"), "not UTF-8"),
    ],
)
def test_ambiguous_lists_are_refused_with_the_cause(read_list, content, message):
    with pytest.raises(MmtlineError, match=message):
        read_list(content)


@pytest.mark.parametrize("center", [(30.5, 114.3), (-70.0, 179.99)])
def test_nearest_tower_equals_an_exhaustive_geodesic_search(center):
    rng = np.random.default_rng(0)
    positions = center + rng.uniform(-0.02, 0.02, (140, 2))
    positions[:, 1] = (positions[:, 1] + 180) % 360 - 180
    towers = [Tower(str(index), *position) for index, position in enumerate(positions[:40].tolist())]
    tower_index = TowerIndex(towers, 1e5)
    for latitude, longitude in positions[40:].tolist():
        distances = [Geod(ellps="WGS84").inv(longitude, latitude, t.longitude, t.latitude)[2] for t in towers]
        expected = (str(np.argmin(distances)), round(min(distances), 1))
        assert tower_index.assign_photo("a.jpg", CameraMetadata(latitude=latitude, longitude=longitude)) == expected


def test_assignment_falls_back_from_target_to_camera_to_directory():
    tower_index = TowerIndex(TOWERS, 120)
    near = dict(latitude=30.501, longitude=114.25)
    on_tower = CameraMetadata(**near, target_latitude=-1.25, target_longitude=-70)
    on_hillside = CameraMetadata(**near, target_latitude=30.6, target_longitude=114.25)
    assert tower_index.assign_photo("a.jpg", on_tower) == ("二号塔", 0)
    assert tower_index.assign_photo("a.jpg", on_hillside) == ("007", 110.9)
    assert tower_index.assign_photo("L1/T2/a.jpg", CameraMetadata(latitude=30.502, longitude=114.25)) == ("L1/T2", None)
    assert tower_index.assign_photo("a.jpg", CameraMetadata()) == (NO_TOWER, None)
