"""Which tower a photo shows."""

from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from mmtline.inspection.records import CameraMetadata, Tower

NO_TOWER = "(no tower)"


class TowerIndex:
    """Assigns photos to towers.

    Args:
        towers: The tower list, which may be empty.
        max_distance_m: The maximum distance between a photo's position and its tower.
    """

    def __init__(self, towers: Sequence[Tower], max_distance_m: float) -> None:
        self.towers = towers
        self.max_distance_m = max_distance_m
        self._directions = _compute_directions(np.array([(tower.latitude, tower.longitude) for tower in towers]))

    def assign_photo(self, file_name: str, camera: CameraMetadata) -> tuple[str, float | None]:
        """Return the photo's tower, and its distance in metres from the position that decided.

        The point that the laser rangefinder hit decides if it is near a tower, and otherwise the camera's position.
        With no tower in range, the result is the photo's directory or `NO_TOWER`, and None.
        """
        positions = (camera.target_latitude, camera.target_longitude), (camera.latitude, camera.longitude)
        for latitude, longitude in positions:
            if self.towers and latitude is not None and longitude is not None:
                tower, distance_m = self._find_nearest_tower(latitude, longitude)
                if distance_m <= self.max_distance_m:
                    return tower.name, round(distance_m, 1)
        directory = PurePosixPath(file_name).parent
        return (str(directory) if directory.name else NO_TOWER), None

    def _find_nearest_tower(self, latitude: float, longitude: float) -> tuple[Tower, float]:
        from pyproj import Geod

        # A sphere shortlists the towers; its distances are within 1% of the ellipsoid's, which are slower.
        chords = np.linalg.norm(self._directions - _compute_directions(np.array([latitude, longitude])), axis=1)
        candidates = [self.towers[index] for index in np.flatnonzero(chords <= chords.min() * 1.02).tolist()]
        ellipsoid = Geod(ellps="WGS84")
        distances_m = [ellipsoid.inv(longitude, latitude, tower.longitude, tower.latitude)[2] for tower in candidates]
        return candidates[int(np.argmin(distances_m))], min(distances_m)


def _compute_directions(positions: np.ndarray) -> np.ndarray:
    """Return (N, 3) unit vectors from the Earth's centre for (N, 2) latitudes and longitudes in degrees."""
    latitudes, longitudes = np.radians(positions).reshape(-1, 2).T
    return np.stack(
        [np.cos(latitudes) * np.cos(longitudes), np.cos(latitudes) * np.sin(longitudes), np.sin(latitudes)], 1
    )
