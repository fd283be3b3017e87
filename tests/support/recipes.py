"""The commands in the docs, so that the tests run what a reader would."""

import re

from support.gateway import ROOT


def recipes(heading, page="install.md"):
    """The blocks of commands in one section, for root."""
    section = (ROOT / "docs" / page).read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return [block.replace("sudo ", "") for block in re.findall(r"```sh\n(.*?)```", section, re.DOTALL)]
