"""The bolt classifier and its experience library."""

from mmtline.models.classifiers.bolt_classifier import BoltClassifier
from mmtline.models.classifiers.experience_library import ExperienceLibraryPostProcessor

__all__ = ["BoltClassifier", "ExperienceLibraryPostProcessor"]
