"""The description for a package index, where a link to a file beside the README leads nowhere."""

import re
from pathlib import Path

RELATIVE_LINK = r"\[([^\]]+)\]\((?!\w+:|#)([^)#]+)[^)]*\)"


def description() -> str:
    """The README without its pictures, and with each file named in place of a link to it."""
    text = Path(__file__).with_name("README.md").read_text("utf-8")
    return re.sub(RELATIVE_LINK, r"\1 (`\2`)", re.sub(rf"!{RELATIVE_LINK}\n*", "", text))


if __name__ == "__main__":
    from setuptools import setup

    setup(long_description=description(), long_description_content_type="text/markdown")
