"""Finding and reading config files, bundled or not."""

import functools
from pathlib import Path

from mmengine import Config

from mmtline import compat
from mmtline.utils.errors import MmtlineError, format_list

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has the directory inside the package; a checkout has it next to the package.
CONFIG_DIR = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_BASE_PREFIX = "mmtline::"


def list_bundled_configs() -> dict[str, Path]:
    """Return the path of each bundled config by its name, such as `cpu/recommended`."""
    paths = sorted(path for path in CONFIG_DIR.rglob("*.py") if "_base_" not in path.relative_to(CONFIG_DIR).parts)
    return {path.relative_to(CONFIG_DIR).with_suffix("").as_posix(): path for path in paths}


def find_config(name: str) -> Path:
    """Return the file `name` if it exists, else the bundled config with that name."""
    if Path(name).is_file():
        return Path(name)
    bundled = list_bundled_configs()
    if path := bundled.get(name.removeprefix("configs/").removesuffix(".py")):
        return path
    raise MmtlineError(
        f"{name} is neither a file nor a bundled config. Those are:{format_list(list(bundled), len(bundled))}"
    )


def get_run_name(config: Path) -> str:
    """Return the name of a config's default work directory, which differs between `cpu/x` and `x`."""
    names = {path: name for name, path in list_bundled_configs().items()}
    return names.get(config.resolve(), config.stem).replace("/", "_")


def read_config(name: str) -> Config:
    """Read the config that `find_config` returns, with all that it inherits, without its `custom_imports`."""
    compat.apply()
    register_base_prefix()
    path = find_config(name)
    try:
        return Config.fromfile(path, import_custom_modules=False)
    except MmtlineError:
        raise
    except Exception as error:  # a config is a program, so it can raise anything
        raise MmtlineError(f"Cannot read the config {path}: {type(error).__name__}: {error}") from error


@functools.cache
def register_base_prefix() -> None:
    """Make `_base_ = "mmtline::NAME.py"` inherit a bundled config.

    mmengine's own `PACKAGE::` lookup needs a model index, and would give every component the scope of that package.
    """
    get_stock_path = Config._get_cfg_path

    def get_base_path(base: str, child_path: str) -> tuple[str, str | None]:
        if not base.startswith(_BASE_PREFIX):
            return get_stock_path(base, child_path)
        path = CONFIG_DIR / f"{base.removeprefix(_BASE_PREFIX).removesuffix('.py')}.py"
        if not path.is_file():
            raise MmtlineError(f"{child_path} inherits {base}, which does not exist. `mmtline config` lists the names.")
        return str(path), None

    Config._get_cfg_path = staticmethod(get_base_path)
