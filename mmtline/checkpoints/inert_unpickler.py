"""Reading the tensors of a torch file without importing or calling anything that the file names.

`torch.load(weights_only=True)` refuses the stock runner's files, whose log history pickles `getattr`. Its allow-list
could only admit that function, and before torch 2.4 it cannot be extended at all.
"""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
import torch

_STORAGE_DTYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}
_LEGACY_HEADER_PICKLES = 3  # a magic number, a protocol version and the system's description
_LEGACY_SIZE_BYTES = 8


class _Placeholder(dict):
    """Replaces a pickled class or function, and discards its arguments and state."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def __call__(self, *args: Any) -> "_Placeholder":
        return _Placeholder()

    def __hash__(self) -> int:  # type: ignore[override]
        return 0

    def __setstate__(self, state: Any) -> None:
        pass

    def extend(self, items: Any) -> None:
        pass


class _InertUnpickler(pickle.Unpickler):
    """Rebuilds dictionaries and tensors. The tensors are views of `storages`, which the caller fills afterwards."""

    def __init__(self, file: IO[bytes], max_bytes: int = 0) -> None:
        super().__init__(file)
        self.storages: dict[str, torch.Tensor] = {}
        self._remaining_bytes = max_bytes

    def find_class(self, module: str, name: str) -> Any:
        # New objects for each call, since a pickle can assign attributes to whatever it obtains.
        if module == "torch" and name in _STORAGE_DTYPES:
            return name
        if (module, name) == ("collections", "OrderedDict"):
            return lambda *items: OrderedDict(*items)
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda storage, offset, size, stride, *_: torch.as_strided(storage, size, stride, offset)
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        return type("Placeholder", (_Placeholder,), {})

    def persistent_load(self, identifier: Any) -> torch.Tensor:
        _, storage_type, key, _, element_count, *_ = identifier
        if key not in self.storages:
            dtype = _STORAGE_DTYPES[storage_type]
            self._remaining_bytes -= element_count * dtype.itemsize
            if self._remaining_bytes < 0:
                raise ValueError("its tensors are larger than the file")
            self.storages[key] = torch.zeros(element_count, dtype=dtype)
        return self.storages[key]


def read_torch_file_data(path: Path) -> Any:
    """Return the object in a torch file of either layout, with an empty dictionary for each foreign object."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            root = PurePosixPath(archive.namelist()[0]).parts[0]
            unpickler = _InertUnpickler(archive.open(f"{root}/data.pkl"), path.stat().st_size)
            content = unpickler.load()
            for key, storage in unpickler.storages.items():
                _fill_storage(storage, archive.open(f"{root}/data/{key}"))
        return content
    with path.open("rb") as file:
        for _ in range(_LEGACY_HEADER_PICKLES):
            _InertUnpickler(file).load()
        unpickler = _InertUnpickler(file, path.stat().st_size)
        content = unpickler.load()
        for key in _InertUnpickler(file).load():
            file.read(_LEGACY_SIZE_BYTES)
            _fill_storage(unpickler.storages[key], file)
    return content


def _fill_storage(storage: torch.Tensor, file: IO[bytes]) -> None:
    if storage.numel():
        buffer = storage.view(torch.uint8).numpy()
        buffer[:] = np.frombuffer(file.read(len(buffer)), np.uint8).reshape(len(buffer))
