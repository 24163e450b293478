"""Derivations as pages to look at: ``python -m tests.benchmarks.pages FOLDER [POINTS]``.

It needs pdflatex and pdftoppm, and fails if TeX reports an error or an overfull box.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from tests.duals.typeset_cases import CASES

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("points", nargs="?", default="10", help="the size of the type")
options = parser.parse_args()
folder, points = options.folder, options.points
folder.mkdir(parents=True, exist_ok=True)
failures = 0
for name, explain in CASES.items():
    stem = re.sub(r"\W+", "_", name)
    (folder / f"{stem}.tex").write_text(
        f"\\documentclass[{points}pt]{{article}}\n\\usepackage{{amsmath}}\n"
        f"\\begin{{document}}\n{explain().latex}\n\\end{{document}}\n",
        encoding="utf-8",
    )
    command = ["pdflatex", "-interaction=nonstopmode", f"{stem}.tex"]
    log = subprocess.run(command, cwd=folder, capture_output=True, check=False).stdout
    faults = re.findall(r"^(?:!|Overfull).*", log.decode(errors="replace"), re.MULTILINE)
    subprocess.run(["pdftoppm", "-r", "70", "-png", f"{stem}.pdf", stem], cwd=folder, check=False)
    print(f"{name}: {'; '.join(faults[:3]) or 'fits'}")
    failures += bool(faults)
print(f"{len(CASES) - failures} of {len(CASES)} fit")
sys.exit(bool(failures))
