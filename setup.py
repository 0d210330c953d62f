"""What pyproject.toml cannot express: the top-level configs/ directory ships inside the package."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["mmtline*"]), "mmtline.configs"],
    package_dir={"mmtline.configs": "configs"},
    package_data={
        "mmtline.configs": ["**/*.py"],
        "mmtline": ["py.typed", *(f"**/*.{suffix}" for suffix in ("css", "html", "jpg", "js", "json", "md", "pth"))],
    },
    include_package_data=False,
)
