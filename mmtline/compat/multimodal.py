"""With a current `transformers`, MMPretrain's multimodal models fail to import, and so does `mmpretrain.models`."""

import importlib.util


def disable_broken_multimodal_models() -> None:
    """Make MMPretrain skip its multimodal models if `transformers` lacks a name that they import."""
    if importlib.util.find_spec("transformers") is None:
        return
    try:
        from transformers.modeling_utils import apply_chunking_to_forward  # noqa: F401
    except ImportError:
        from mmpretrain.utils import dependency

        dependency.WITH_MULTIMODAL = False
