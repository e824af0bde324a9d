"""The folder share/tombola of both packages: the manual, and the files that its pages use.

share.files lists them. They lie as in the checkout, so a page's links and commands hold in either.
"""

import re
from pathlib import Path

from bundling import install
from checkout import ROOT

_LINK_TO_A_FILE = re.compile(r"\[([^][]+)\]\(([\w./-]+)(?:#[\w-]+)?\)")


def _unlink_sources(page: Path, share: Path) -> None:
    """Pages for contributors link to source files, which stay behind. Their names remain."""

    def mend(link: re.Match[str]) -> str:
        in_checkout = (ROOT / page.parent / link[2]).exists()
        return link[1] if in_checkout and not (share / page.parent / link[2]).exists() else link[0]

    (share / page).write_text(_LINK_TO_A_FILE.sub(mend, (ROOT / page).read_text("utf-8")), "utf-8")


def fill_share(share: Path) -> None:
    patterns = Path(__file__).with_suffix(".files").read_text().split()
    files = [path.relative_to(ROOT) for pattern in patterns for path in ROOT.glob(pattern)]
    for file in files:
        install(ROOT / file, share / file, 0o644)
    for page in (file for file in files if file.suffix == ".md"):
        _unlink_sources(page, share)
