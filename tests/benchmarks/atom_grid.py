"""The whole atom grid: ``python -m tests.benchmarks.atom_grid [ROUTE ...]``."""

import sys
from collections import Counter

from tests.atom_grid import atom_case, every_case
from tests.hard_grid import verdict

for route in sys.argv[1:] or ["NEWTON", "CLARABEL", "ECOS", "SCS"]:
    tally = Counter()
    for case in (atom_case(*own) for own in every_case()):
        solution = case.problem.solve(route)
        result = "no cone" if "lacks a cone" in solution.message else verdict(solution, case.truth)
        tally[result] += 1
        if result in ("wrong", "inconclusive"):
            print(f"  {result}: {case.name}: {solution.certificate}", flush=True)
    print(f"{route}: {dict(tally)}", flush=True)
