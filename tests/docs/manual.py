"""The fenced blocks and the links of the manual."""

import re
from pathlib import Path
from typing import NamedTuple

FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    text: str


def pages():
    return [Path("README.md"), Path("CONTRIBUTING.md"), *sorted(Path("docs").glob("*.md"))]


def blocks(page):
    return [Block(*found) for found in FENCE.findall(Path(page).read_text())]


def texts(page, language):
    return [block.text for block in blocks(page) if block.language == language]


def links(page):
    """The files and folders that a page links to, relative to itself."""
    prose = re.sub(r"`[^`]*`", "code", FENCE.sub("", Path(page).read_text()))
    return re.findall(r"\]\((?!\w+://)([^)#]+)", prose)
