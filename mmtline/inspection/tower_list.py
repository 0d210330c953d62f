"""Reading the tower list, a CSV file as a spreadsheet or a GIS saves it."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mmtline.inspection.camera_metadata import is_valid_position
from mmtline.inspection.records import Tower
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import read_text

_STRUCTURE = r"(tower|structure|str|pylon|pole|mast|support)"
_DATUM = r"(gps|wgs84|dd|deg|degrees|decimal)*"
# For each column, patterns in order of preference. They match a heading without case, punctuation or brackets.
_HEADING_PATTERNS = dict(
    name=(
        rf"{_STRUCTURE}(name)?",
        rf"{_STRUCTURE}(no|nr|num|number|ref|code|label)|(运行)?(杆塔|铁塔|杆|塔)(号|编号|名称)|杆塔",
        rf"{_STRUCTURE}id",
        r"name|名称",
        r"ref|label|编号",
        r"id",
    ),
    latitude=(rf"{_DATUM}(latitude|lat){_DATUM}|(杆塔)?纬度", r"(point)?y(coord|coordinate)?"),
    longitude=(rf"{_DATUM}(longitude|lon|lng|long){_DATUM}|(杆塔)?经度", r"(point)?x(coord|coordinate)?"),
)
_SUMMARY_NAMES = ("total", "sum", "average", "合计", "总计")


class TowerList(NamedTuple):
    """The towers, and the headings of the name, latitude and longitude columns that they were read from."""

    towers: list[Tower]
    headings: list[str]


def read_tower_list(path: Path, columns: Sequence[str] | None = None) -> TowerList:
    """Read towers with positions in WGS 84 decimal degrees.

    Args:
        path: A UTF-8 CSV file. Title rows may precede its header.
        columns: The headings of the name, latitude and longitude columns. By default, usual headings are recognized.
    """
    if columns is not None and len(set(columns)) != 3:
        raise MmtlineError(f"tower_columns must be three different headings: name, latitude, longitude; got {columns}.")
    text = read_text(path)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        try:
            for header in reader:
                indices = _find_columns(header, columns)
                if indices is not None:
                    towers = _parse_rows(path, [(reader.line_num, row) for row in reader], header, indices)
                    return TowerList(towers, [header[index].strip() for index in indices])
        except csv.Error as error:
            raise MmtlineError(f"{path}, line {reader.line_num}: {error}. Save it as CSV again.") from error
    raise MmtlineError(
        f"{path} has no header row with the columns {', '.join(columns or _HEADING_PATTERNS)}. Add one, or give "
        "the three headings as tower_columns (--tower-columns)."
    )


def _find_columns(row: list[str], headings: Sequence[str] | None) -> list[int] | None:
    """Return the indices of the name, latitude and longitude columns, or None if `row` is not the header."""
    if headings is None:
        cells = [re.sub(r"[(\[（].*|[\W_]", "", cell.casefold()) for cell in row]
        pattern_groups: list[Sequence[str]] = list(_HEADING_PATTERNS.values())
    else:
        cells = [cell.strip().casefold() for cell in row]
        pattern_groups = [[re.escape(heading.strip().casefold())] for heading in headings]
    matches = [
        [index for pattern in patterns for index, cell in enumerate(cells) if re.fullmatch(pattern, cell)]
        for patterns in pattern_groups
    ]
    return [indices[0] for indices in matches] if all(matches) else None


def _parse_rows(path: Path, rows: list[tuple[int, list[str]]], header: list[str], indices: list[int]) -> list[Tower]:
    towers: dict[str, Tower] = {}
    for line_number, row in rows:
        if not "".join(row).strip() or row == header:
            continue
        location = f"{path}, line {line_number}"
        if "".join(row[len(header) :]).strip():
            raise MmtlineError(f"{location} has more cells than the header. Quote names and numbers that hold a comma.")
        name, latitude, longitude = ((row[index] if index < len(row) else "").strip() for index in indices)
        if name.casefold() in _SUMMARY_NAMES:
            raise MmtlineError(f"{location}: {name!r} looks like a summary, not a tower. Remove the row.")
        tower = Tower(name, _parse_degrees(latitude, "NS", location), _parse_degrees(longitude, "EW", location))
        if not name:
            raise MmtlineError(f"{location}: the tower has no name in the column {header[indices[0]]!r}. Give it one.")
        if not is_valid_position(tower.latitude, tower.longitude):
            raise MmtlineError(
                f"{location}: latitude {latitude}, longitude {longitude} is not a position. Give WGS 84 degrees, and "
                "check the columns' order."
            )
        if towers.setdefault(name, tower) != tower:
            raise MmtlineError(f"{location}: {name!r} has two positions. Give each tower a unique name.")
    if not towers:
        raise MmtlineError(f"{path} lists no towers below its header. Add them, or omit the tower list.")
    return list(towers.values())


def _parse_degrees(text: str, hemispheres: str, location: str) -> float:
    normalized = unicodedata.normalize("NFKC", text).upper()  # Chinese input methods type full-width digits
    # No coordinate reaches a thousand, so a comma can only be a decimal mark.
    match = re.fullmatch(rf"([-+−]?)(\d+(?:[.,]\d*)?(?:E[-+]\d+)?|[.,]\d+)\s*°?\s*([{hemispheres}]?)", normalized)
    if match is None or (match[1] and match[3]):
        raise MmtlineError(f"{location}: {text!r} is not in decimal degrees. Write it like 30.6541, or remove the row.")
    is_negative = match[1] in ("-", "−") or match[3] == hemispheres[1]
    return float(match[2].replace(",", ".")) * (-1 if is_negative else 1)
