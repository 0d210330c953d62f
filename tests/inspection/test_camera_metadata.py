import pytest
from fake_models import write_scene

from mmtline.inspection.camera_metadata import read_camera_metadata
from mmtline.inspection.records import CameraMetadata
from mmtline.utils.image_io import read_photo_file

GPS = {1: "S", 2: (33, 30, 36), 3: "W", 4: (70, 15, 0)}
XMP_POSITION = dict(GpsLatitude="+30.5", GpsLongitude="114.25")


@pytest.fixture
def read_metadata(tmp_path):
    return lambda **tags: read_camera_metadata(read_photo_file(write_scene(tmp_path / "a.jpg", 0, (16, 16), **tags)))


def test_exif_gives_time_position_altitude_and_focal_length(read_metadata):
    exif = {36867: "2026:05:12 09:30:00", 36881: "+08:00", 41989: 160, 41988: 2.0}
    assert read_metadata(gps=GPS | {5: b"\x01", 6: 12.5}, exif=exif) == CameraMetadata(
        time="2026-05-12T09:30:00+08:00",
        latitude=-33.51,
        longitude=-70.25,
        altitude=-12.5,
        altitude_reference="sea_level",
        focal_length_35mm=320,
    )


@pytest.mark.parametrize(
    ("gps", "xmp", "expected"),
    [
        ({}, {}, (None, None)),
        ({1: "N", 2: (0, 0, 0), 3: "E", 4: (0, 0, 0)}, {}, (None, None)),
        ({1: "N", 2: (0, 0, 0), 3: "E", 4: (0, 0, 0)}, XMP_POSITION, (30.5, 114.25)),
        ({}, dict(GpsLatitude="+30.5", GpsLongtitude="114.25"), (30.5, 114.25)),
        (GPS, XMP_POSITION, (-33.51, -70.25)),
        (GPS | {9: "V"}, {}, (-33.51, -70.25)),
    ],
    ids=["none", "no_fix", "xmp_only", "misspelt_xmp", "corrected_exif", "void_status"],
)
def test_position_source(read_metadata, gps, xmp, expected):
    camera = read_metadata(gps=gps, xmp=xmp)
    assert (camera.latitude, camera.longitude) == expected


@pytest.mark.parametrize(
    ("gps", "xmp", "expected"),
    [
        ({}, dict(GimbalYawDegree="-90.0", FlightYawDegree="135"), 270),
        ({}, dict(GimbalYawDegree="+0.00", GimbalPitchDegree="+0.00", FlightYawDegree="135"), 135),
        ({}, dict(GimbalYawDegree="+0.00", GimbalPitchDegree="-20", FlightYawDegree="135"), 0),
        ({}, dict(GimbalYawDegree="30", GimbalPitchDegree="-90", GimbalRollDegree="180"), 210),
        ({}, {"Camera:Yaw": "45"}, 45),
        ({16: "T", 17: 10.0}, {}, 10),
        ({16: "M", 17: 10.0}, {}, None),
    ],
    ids=["gimbal", "zero_gimbal", "due_north", "rolled_at_nadir", "pix4d", "true_north", "magnetic_north"],
)
def test_heading_source(read_metadata, gps, xmp, expected):
    assert read_metadata(gps=gps, xmp=xmp).heading == expected


@pytest.mark.parametrize(
    ("gps", "xmp", "expected"),
    [
        ({5: b"\x03", 6: 20.0}, {}, (-20, "ellipsoid")),
        ({6: 20.0}, {}, (20, "sea_level")),
        ({6: 20.0}, dict(AbsoluteAltitude="+35.5", AltitudeType="RtkAlt"), (35.5, "ellipsoid")),
        ({}, dict(AbsoluteAltitude="+35.5"), (35.5, None)),
    ],
)
def test_altitude_has_its_reference(read_metadata, gps, xmp, expected):
    camera = read_metadata(gps=GPS | gps, xmp=xmp)
    assert (camera.altitude, camera.altitude_reference) == expected


@pytest.mark.parametrize(("status", "expected"), [("Normal", 30.6), ("TooFar", None), ("NoSignal", None)])
def test_rangefinder_target_needs_a_valid_measurement(read_metadata, status, expected):
    xmp = dict(LRFStatus=status, LRFTargetLat="30.6", LRFTargetLon="114.3")
    assert read_metadata(xmp=xmp).target_latitude == expected
