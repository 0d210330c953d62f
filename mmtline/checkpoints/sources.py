"""Reading the checkpoint that a config names: a file, a URL, `hf://OWNER/MODEL[/FILE]` or "starter"."""

import hashlib
import re
from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors.torch
import torch
from mmengine.runner.checkpoint import get_external_models

from mmtline.checkpoints.checkpoint import read_checkpoint_dict
from mmtline.structures.model_metadata import Task
from mmtline.utils.errors import MmtlineError
from mmtline.utils.starter import STARTER, get_starter_checkpoint

HUB_SCHEME = "hf://"
_DEFAULT_HUB_FILE = "model.safetensors"


def read_checkpoint_source(source: str, task: Task | None = None) -> dict[str, Any]:
    """Download a checkpoint unless it is cached, and load it without running code from it.

    Args:
        source: A path, an http(s) URL, `hf://OWNER/MODEL[/FILE]`, `torchvision://NAME`, `open-mmlab://NAME`,
            or "starter".
        task: Selects the starter model.

    Returns:
        A dictionary with `meta` and `state_dict`, and the run state if the file has one. A checkpoint of
        mmtline's is upgraded to the current format.
    """
    path = fetch_checkpoint(source, task)
    if path.suffix == ".safetensors":
        try:
            content: dict[str, Any] = safetensors.torch.load_file(path)
        except (OSError, safetensors.SafetensorError) as error:
            raise MmtlineError(f"Cannot read the checkpoint {path}: {error}. Check the path.") from error
    else:
        content = read_checkpoint_dict(path)
    if "state_dict" not in content:
        content = dict(state_dict=content.get("model", content))  # "model" is the key of Microsoft's releases
    content.setdefault("meta", {}).pop("config", None)  # Python text, which `Runner.resume` would execute
    return content


def fetch_checkpoint(source: str, task: Task | None = None) -> Path:
    """Return the local file of `source`, after downloading it if needed. See `read_checkpoint_source`."""
    if source == STARTER:
        if task is None:
            raise MmtlineError(f"{STARTER!r} requires a config whose default_scope is 'mmdet' or 'mmpretrain'.")
        return get_starter_checkpoint(task)
    # timm's copies of torchvision's first weights are safetensors files.
    source = re.sub(r"^torchvision://(\w+)$", rf"{HUB_SCHEME}timm/\1.tv_in1k", source)
    if source.startswith("open-mmlab://"):
        source = get_external_models().get(source.removeprefix("open-mmlab://"), source)
    try:
        if source.startswith(HUB_SCHEME):
            return _download_from_hub(source.removeprefix(HUB_SCHEME))
        if source.startswith(("https://", "http://")):
            return _download_url(source)
    except Exception as error:  # each client has its own exception hierarchy
        raise MmtlineError(
            f"Cannot download {source}: {error}\nDownload it on another machine, and name the local file instead."
        ) from error
    return Path(source)


def _download_from_hub(name: str) -> Path:
    parts = name.split("/", 2)
    repository = "/".join(parts[:2])
    file_name = parts[2] if len(parts) > 2 else _DEFAULT_HUB_FILE
    cached = huggingface_hub.try_to_load_from_cache(repository, file_name)
    return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repository, file_name))


def _download_url(url: str) -> Path:
    # torch's cache is keyed by file name alone, which would confuse two URLs that end in model.pth.
    url_hash = hashlib.sha256(url.encode()).hexdigest()[:16]
    suffix = ".safetensors" if url.partition("?")[0].endswith(".safetensors") else ".pth"
    path = Path(torch.hub.get_dir(), "checkpoints", f"mmtline-{url_hash}{suffix}")
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(path))
    return path
