"""The whole hard grid: ``python -m tests.benchmarks.hard_grid [--cases N] [ROUTE ...]``."""

import argparse
from collections import Counter
from time import perf_counter

from tests.hard_grid import certifies_again, equality_case, relaxed_case, verdict

SIZES = [12, 12, 40, 40, 200, 200, 2000, 20_000]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "routes", nargs="*", default=["default", "NEWTON", "CLARABEL", "ECOS", "SCS"]
    )
    parser.add_argument("--cases", type=int, default=600)
    parser.add_argument("--largest", type=int, default=max(SIZES), help="the most rows")
    options = parser.parse_args()
    sizes, wrong = [size for size in SIZES if size <= options.largest], 0
    for route in options.routes:
        tally, started = Counter(), perf_counter()
        for seed in range(options.cases):
            case = (relaxed_case if seed % 3 == 2 else equality_case)(seed, sizes)
            solution = case.problem.solve(None if route == "default" else route)
            result = verdict(solution, case.truth)
            if not certifies_again(case.problem, solution):
                result = "not certified again"
            tally[
                "no cone" if result != "right" and "lacks a cone" in solution.message else result
            ] += 1
            if result == "wrong" or (result != "right" and route in ("default", "NEWTON")):
                print(
                    f"  {result}: {case.name}: {case.truth} vs {solution.certificate}", flush=True
                )
        print(f"{route}: {dict(tally)} in {perf_counter() - started:.0f} s", flush=True)
        wrong += tally["wrong"]
    raise SystemExit(wrong > 0)


if __name__ == "__main__":
    main()
