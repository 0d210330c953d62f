"""When and where a photo was taken, from EXIF and from a drone's XMP."""

import math
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from PIL.ExifTags import GPS, IFD, Base

from mmtline.inspection.records import CameraMetadata
from mmtline.utils.image_io import PhotoError, PhotoFile

# Drones write attributes, and some editors rewrite them as elements.
_XMP_FIELD = re.compile(rb"(drone-dji|Camera):(\w+)(?:\s*=\s*[\"']|>)\s*([^\"'<]*?)\s*[\"'<]")
_DJI_ALTITUDE_REFERENCES = dict(RtkAlt="ellipsoid", PressureAlt="barometric", GpsFusionAlt="barometric")
# GPSAltitudeRef -> reference and sign. Values 2 and 3 are from EXIF 3.0.
_EXIF_ALTITUDE_REFERENCES = {0: ("sea_level", 1), 1: ("sea_level", -1), 2: ("ellipsoid", 1), 3: ("ellipsoid", -1)}

Position = tuple[float | None, float | None]


class _Tags(NamedTuple):
    gps: Mapping[int, Any]
    exif: Mapping[int, Any]
    xmp: Mapping[str, str]  # DJI's fields by bare name, and Pix4D's as `Camera:Name`

    def get_xmp_number(self, name: str) -> float | None:
        return _parse_number(self.xmp.get(name))


def read_camera_metadata(photo_file: PhotoFile) -> CameraMetadata:
    """Return the photo's time, position, heading and rangefinder target, as far as they are known."""
    tags = _read_tags(photo_file)
    latitude, longitude = _get_position(tags)
    target_latitude, target_longitude = _get_target_position(tags)
    altitude, altitude_reference = (None, None) if latitude is None else _get_altitude(tags)
    return CameraMetadata(
        time=_parse_time(tags.exif.get(Base.DateTimeOriginal), tags.exif.get(Base.OffsetTimeOriginal)),
        latitude=latitude,
        longitude=longitude,
        altitude=altitude,
        altitude_reference=altitude_reference,
        heading=_get_heading(tags),
        target_latitude=target_latitude,
        target_longitude=target_longitude,
        focal_length_35mm=_get_focal_length(tags),
    )


def is_thermal(photo_file: PhotoFile) -> bool:
    """Return whether the XMP says that an infrared camera took the photo."""
    xmp = _read_tags(photo_file).xmp
    return xmp.get("ImageSource") == "InfraredCamera" or xmp.get("Camera:BandName", "").upper() == "LWIR"


def is_valid_position(latitude: float | None, longitude: float | None) -> bool:
    """Return whether both are in range and not 0, 0, which a camera without a fix writes."""
    if latitude is None or longitude is None:
        return False
    return abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude, longitude) != (0, 0)


def _read_tags(photo_file: PhotoFile) -> _Tags:
    try:
        with photo_file.open() as image:
            packet = image.info.get("xmp", b"")
            xmp = {
                name.decode() if prefix == b"drone-dji" else f"Camera:{name.decode()}": value.decode(errors="replace")
                for prefix, name, value in _XMP_FIELD.findall(packet if isinstance(packet, bytes) else b"")
            }
            exif = image.getexif()
            return _Tags(exif.get_ifd(IFD.GPSInfo), exif.get_ifd(IFD.Exif), xmp)
    except PhotoError:  # invalid metadata does not make the pixels unusable
        return _Tags({}, {}, {})


def _get_position(tags: _Tags) -> Position:
    """EXIF comes first: geotagging tools correct it and leave the drone's XMP as it was."""
    # Some firmware misspells the longitude.
    xmp_longitude = _parse_number(tags.xmp.get("GpsLongitude", tags.xmp.get("GpsLongtitude")))
    xmp_position = (tags.get_xmp_number("GpsLatitude"), xmp_longitude)
    exif_position = (
        _parse_degrees(tags.gps.get(GPS.GPSLatitude), tags.gps.get(GPS.GPSLatitudeRef), dict(N=1, S=-1)),
        _parse_degrees(tags.gps.get(GPS.GPSLongitude), tags.gps.get(GPS.GPSLongitudeRef), dict(E=1, W=-1)),
    )
    # GPSStatus is not read: cameras write V, "measurement interrupted", beside a usable position.
    return next((position for position in (exif_position, xmp_position) if is_valid_position(*position)), (None, None))


def _get_target_position(tags: _Tags) -> Position:
    position = (tags.get_xmp_number("LRFTargetLat"), tags.get_xmp_number("LRFTargetLon"))
    return (
        position if is_valid_position(*position) and tags.xmp.get("LRFStatus", "Normal") == "Normal" else (None, None)
    )


def _get_altitude(tags: _Tags) -> tuple[float | None, str | None]:
    xmp_altitude = tags.get_xmp_number("AbsoluteAltitude")
    if xmp_altitude is not None:
        return xmp_altitude, _DJI_ALTITUDE_REFERENCES.get(tags.xmp.get("AltitudeType", ""))
    altitude = _parse_number(tags.gps.get(GPS.GPSAltitude))
    code = tags.gps.get(GPS.GPSAltitudeRef, 0)
    reference, sign = _EXIF_ALTITUDE_REFERENCES.get(
        int.from_bytes(code[:1], "big") if isinstance(code, bytes) else code, (None, 1)
    )
    return (None, None) if altitude is None else (sign * altitude, reference)


def _get_heading(tags: _Tags) -> float | None:
    yaw, pitch, roll = (tags.get_xmp_number(f"Gimbal{axis}Degree") for axis in ("Yaw", "Pitch", "Roll"))
    flight_yaw = tags.get_xmp_number("FlightYawDegree")
    if flight_yaw is not None and not (yaw or pitch or roll):  # some gimbals report only zeros
        yaw = flight_yaw
    elif yaw is not None and abs(roll or 0) > 90:  # the same attitude as yaw + 180 with no roll
        yaw += 180
    if yaw is None:
        yaw = tags.get_xmp_number("Camera:Yaw")
    if yaw is None and tags.gps.get(GPS.GPSImgDirectionRef) != "M":  # M: from magnetic north
        yaw = _parse_number(tags.gps.get(GPS.GPSImgDirection))
    return None if yaw is None else round(yaw % 360, 4)


def _get_focal_length(tags: _Tags) -> float | None:
    focal_length = _parse_number(tags.exif.get(Base.FocalLengthIn35mmFilm))
    digital_zoom = _parse_number(tags.exif.get(Base.DigitalZoomRatio)) or 1
    return focal_length * max(digital_zoom, 1) if focal_length else None


def _parse_number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    return number if math.isfinite(number) else None


def _parse_degrees(parts: Any, hemisphere: Any, signs: dict[str, int]) -> float | None:
    numbers = [_parse_number(part) for part in (parts if isinstance(parts, tuple) else (parts,))]
    sign = signs.get(str(hemisphere).strip("\0 ").upper())
    if sign is None or None in numbers:
        return None
    return round(sign * sum((number or 0) / 60**index for index, number in enumerate(numbers)), 8)


def _parse_time(timestamp: Any, utc_offset: Any) -> str | None:
    try:
        time = datetime.strptime(str(timestamp).strip("\0 "), "%Y:%m:%d %H:%M:%S").isoformat()
    except ValueError:
        return None
    return time + (utc_offset if re.fullmatch(r"[-+]\d\d:\d\d", str(utc_offset)) else "")
