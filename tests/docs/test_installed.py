"""A user's page names nothing that the packages lack. tests/install follows the pages there."""

import os
import re
from pathlib import Path

import pytest

from manual import FENCE, blocks, links, pages

# These tell how to work in a checkout, so they may use its launchers and link to its sources.
FOR_CONTRIBUTORS = {
    "CONTRIBUTING.md",
    "README.md",
    "architecture.md",
    "building.md",
    "gpu-kernels.md",
    "gpu-model.md",
    "gpu-testing.md",
    "speed.md",
}
INSTALLED = Path("tools/package/share.files").read_text().split()

users_pages = pytest.mark.parametrize(
    "page", [page for page in pages() if page.name not in FOR_CONTRIBUTORS], ids=str
)


def is_installed(path):
    path = os.path.normpath(path)
    return any(
        Path("/", path).match(f"/{pattern}") or pattern.startswith(f"{path}/")
        for pattern in INSTALLED
    )


@users_pages
def test_its_links_stay_within_the_packages(page):
    assert [link for link in links(page) if not is_installed(page.parent / link)] == []


@users_pages
def test_it_uses_no_launcher_or_file_that_only_a_checkout_has(page):
    code = [block.text for block in blocks(page)]
    code += re.findall(r"`([^`]+)`", FENCE.sub("", page.read_text()))
    paths = re.findall(r"(?<![\w/.-])(?:tools|bazel-bin|tests/data)/[\w./-]+", " ".join(code))
    assert [path for path in paths if not is_installed(path)] == []
