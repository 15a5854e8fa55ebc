"""The install line of each extra is the one that pyproject.toml declares."""

import tomllib
from pathlib import Path

from linkfit.extras import PACKAGES


def test_each_extra_names_its_declared_package():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    declared = {
        extra: [need.partition(">=")[0] for need in needs]
        for extra, needs in project["optional-dependencies"].items()
        if extra not in ("test", "lint")
    }
    assert declared == {extra: [package] for extra, package in PACKAGES.items()}
