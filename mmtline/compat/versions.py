"""Checking installed versions without importing them. No remedy replaces a compiled mmcv or a OneDL fork."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from mmtline.utils.errors import MmtlineError

PIP = "python -m pip"
NEW_ENVIRONMENT_COMMAND = 'python -m venv mmtline-env && mmtline-env/bin/pip install "/path/to/mmtline[lite]"'
# Each fork installs the same import package as the original distributions, so installing one overwrites the other.
FORKS = {
    "mmengine": "onedl-mmengine",
    "mmcv": "onedl-mmcv",
    "mmdet": "onedl-mmdetection",
    "mmpretrain": "onedl-mmpretrain",
}
_SUPPORTED_VERSIONS = {
    "torch": ">=2.1",
    "torchvision": ">=0.16",
    "mmengine": ">=0.10.7,<1",
    "mmcv": ">=2.0,<2.3",
    "mmcv-lite": ">=2.0,<2.3",
    "mmdet": "==3.3.0",
    "mmpretrain": "==1.2.0",
    "onedl-mmengine": ">=0.10.8,<1",
    "onedl-mmcv": ">=2.3,<3",
    "onedl-mmdetection": ">=3.4,<4",
    "onedl-mmpretrain": ">=1.3,<2",
}


@dataclass(frozen=True)
class EnvironmentProblem:
    """A fault of the installation, with the shell command that resolves it."""

    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause} Run:\n  {self.remedy}"


def get_installed_versions() -> dict[str, str]:
    """Return the version of each installed distribution that `find_version_problems` checks."""
    versions = {}
    for name in (*_SUPPORTED_VERSIONS, "numpy"):
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    if "onedl-mmcv" not in versions and "mmcv" not in versions and "mmcv-lite" not in versions:
        # Prebuilt wheels of the fork have names such as onedl-mmcv-cu128-torch2-8.
        for distribution in metadata.distributions():
            if (distribution.metadata["Name"] or "").replace("_", "-").startswith("onedl-mmcv"):
                versions["onedl-mmcv"] = distribution.version
    return versions


def find_version_problems(versions: Mapping[str, str] | None = None) -> list[EnvironmentProblem]:
    """List what is missing, overwritten or of an unsupported version.

    Args:
        versions: The version of each distribution. Defaults to the installed ones.
    """
    versions = get_installed_versions() if versions is None else versions
    return [*_find_missing_packages(versions), *_find_overwritten_forks(versions), *_find_bad_versions(versions)]


def require_working_versions() -> None:
    """Raise `MmtlineError` with every problem of the installed versions, if there are any."""
    if problems := find_version_problems():
        raise MmtlineError("\n".join(map(str, problems)))


def has_custom_builds(versions: Mapping[str, str]) -> bool:
    """Return whether a compiled mmcv or a fork is installed. Other projects then rely on these exact packages."""
    return any(name in versions for name in ("mmcv", *FORKS.values()))


def _find_missing_packages(versions: Mapping[str, str]) -> list[EnvironmentProblem]:
    uses_forks = any(fork in versions for fork in FORKS.values())
    problems = []
    for name in ("torch", "torchvision", *FORKS):
        if name in versions or FORKS.get(name) in versions or (name == "mmcv" and "mmcv-lite" in versions):
            continue
        distribution = FORKS.get(name, name) if uses_forks else name
        requirement = distribution + _SUPPORTED_VERSIONS[distribution]
        remedy = f'{PIP} install "{"mmcv-lite==2.1.0" if distribution == "mmcv" else requirement}"'
        if name == "torchvision" and "torch" in versions:
            remedy += f' "torch=={versions["torch"]}"'  # or pip would upgrade torch to match
        problems.append(EnvironmentProblem(f"{distribution} is not installed.", remedy))
    return problems


def _find_overwritten_forks(versions: Mapping[str, str]) -> list[EnvironmentProblem]:
    return [
        EnvironmentProblem(
            f"{original} and {fork} are both installed, into the same directory, so one has overwritten the other.",
            f'{PIP} uninstall -y {original} && {PIP} install --force-reinstall --no-deps "{fork}=={versions[fork]}"',
        )
        for original, fork in (*FORKS.items(), ("mmcv-lite", FORKS["mmcv"]))
        if original in versions and fork in versions
    ]


def _find_bad_versions(versions: Mapping[str, str]) -> list[EnvironmentProblem]:
    problems = []
    for name, specifier in _SUPPORTED_VERSIONS.items():
        if name in versions and not SpecifierSet(specifier).contains(versions[name], prereleases=True):
            cause = f"mmtline needs {name}{specifier}; found {versions[name]}."
            if has_custom_builds(versions):
                cause += " Changing it could break this environment's other projects, so use a separate one."
                problems.append(EnvironmentProblem(cause, NEW_ENVIRONMENT_COMMAND))
            else:
                problems.append(EnvironmentProblem(cause, f'{PIP} install "{name}{specifier}"'))
    if "torch" in versions and "numpy" in versions:
        torch_version = Version(versions["torch"])
        if torch_version.release < (2, 3) and Version(versions["numpy"]).major >= 2:
            cause = f"torch {torch_version} was built for NumPy 1; found NumPy {versions['numpy']}."
            problems.append(EnvironmentProblem(cause, f'{PIP} install "numpy<2" "opencv-python<4.12"'))
    return problems
