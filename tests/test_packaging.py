"""The README's links lead somewhere, in a checkout, a source distribution and a package index."""

import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parent.parent
LINKED_FILE = re.compile(r"\]\((?!https:)([^)#]+)")


def test_each_link_of_the_readme_leads_to_a_file():
    paths = LINKED_FILE.findall((ROOT / "README.md").read_text("utf-8"))
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_description_names_files_and_links_to_none():
    description = runpy.run_path(str(ROOT / "setup.py"))["description"]()
    assert LINKED_FILE.findall(description) == []
    assert "Limits (`docs/limits.md`)" in description
