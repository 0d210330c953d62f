"""The settings of one inspection."""

from collections.abc import Sequence
from dataclasses import dataclass

from mmtline.structures.lost_pin_evidence import DEFAULT_MAX_MISS_RATE
from mmtline.utils.errors import MmtlineError


@dataclass(frozen=True, kw_only=True)
class InspectionOptions:
    """Validated settings. `mmtline.inspect` documents each of them."""

    min_score: float | None = None
    max_miss_rate: float = DEFAULT_MAX_MISS_RATE
    defects: Sequence[str] = ()
    tower_distance_m: float = 100.0
    crop_context: float | None = None
    device: str | None = None
    runtime: str | None = None
    exhaustive: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "defects", (self.defects,) if isinstance(self.defects, str) else tuple(self.defects))
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise MmtlineError(f"min_score must be in [0, 1], got {self.min_score}.")
        if not 0 < self.max_miss_rate < 1:
            raise MmtlineError(f"max_miss_rate must be in (0, 1), such as 0.05 for 5%, got {self.max_miss_rate}.")
        if not 0 < self.tower_distance_m < float("inf"):
            raise MmtlineError(f"tower_distance_m must be positive and finite, got {self.tower_distance_m}.")
        if self.crop_context is not None and not 0.5 <= self.crop_context <= 20:
            raise MmtlineError(f"crop_context must be in [0.5, 20], got {self.crop_context}.")
