"""Mapping from class names to bolt roles."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

BOLT = "bolt"
ROLES = ("lost", "unclear", "pinned", "plain")  # by descending severity; a name listed twice gets the first role


def normalize_class_name(name: str) -> str:
    """Return `name` in NFKC form and lower case, with each run of spaces, hyphens and underscores as one underscore."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


@dataclass(frozen=True)
class BoltNames:
    """A config's `bolts` setting: the class names of each role. The defaults cover both papers' class lists.

    Args:
        plain: Bolts that need no pin.
        pinned: Bolts whose pin is present.
        lost: The defect: bolts whose pin is missing.
        unclear: Bolts whose pin is not visible from this viewpoint.
        merge: Whether a detector learns all of them as one class, `bolt`.
    """

    plain: Sequence[str] = ("bolt_plain", "BP")
    pinned: Sequence[str] = ("bolt_pinned", "BWP", "normal_pin")
    lost: Sequence[str] = ("bolt_pin_lost", "BLP", "loss_pin")
    unclear: Sequence[str] = ("bolt_unclear",)
    merge: bool = True

    def _get_names(self, role: str) -> Sequence[str]:
        names = getattr(self, role)
        return [names] if isinstance(names, str) else names

    def get_default_names(self) -> dict[str, str]:
        """Return the first class name of each role that has one."""
        return {role: self._get_names(role)[0] for role in ROLES if self._get_names(role)}

    def get_role(self, name: str) -> str | None:
        """Return the entry of `ROLES` that lists `name`, or None if the class is not a bolt state."""
        normalized_name = normalize_class_name(name)
        for role in ROLES:
            if normalized_name in map(normalize_class_name, self._get_names(role)):
                return role
        return None

    def is_bolt(self, name: str, supercategory: str = "") -> bool:
        """Return whether the class has a role, or its name or supercategory is `bolt`."""
        is_named_bolt = BOLT in (normalize_class_name(name), normalize_class_name(supercategory))
        return is_named_bolt or self.get_role(name) is not None

    def get_detector_class(self, name: str, supercategory: str = "") -> str:
        """Return the class as which a detector learns `name`."""
        return BOLT if self.merge and self.is_bolt(name, supercategory) else name
