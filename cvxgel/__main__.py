"""``python -m cvxgel``: cross-check the solvers on real data, for four kinds of constraint."""

import argparse
import sys

import cvxpy as cp
import numpy as np

import cvxgel as gel


def demonstrations() -> dict[str, gel.Problem]:
    """Four questions about Engel's households, each as a problem."""
    engel = gel.datasets.engel()
    budgets = np.column_stack([engel["income"], engel["foodexp"]])
    food = np.log(engel["foodexp"])
    z = (food - food.mean()) / food.std()
    tail = gel.ForAll(lambda t: np.exp(t * z), (0.5, 3), upper=lambda t: np.exp(0.32 * t**2))
    m = gel.expect({"income": engel["income"] / 1000, "food": engel["foodexp"] / 1000}, name="m")
    custom = [m["food"] <= 0.6 * m["income"], cp.norm(m - np.array([1.1, 0.6])) <= 0.08]
    return {
        "A set of your own, under EL: at most 60% of income goes on food, and the means in "
        "thousands are within 0.08 of (1.1, 0.6)": gel.Problem(gel.EL(), custom),
        "Moments, under EL: mean income is 1000 and mean food expenditure is 620": gel.Problem(
            gel.EL(), [gel.Moments(budgets, [1000, 620])]
        ),
        "A relaxed norm, under quasi-EL: the means are within 0.1 standard deviations of "
        "(1100, 640)": gel.Problem(
            gel.QuasiEL(0.1), [gel.NormBall(budgets, [1100, 640], radius=0.1, cov="sample")]
        ),
        "Semi-infinite, under ET: E exp(tz) <= exp(0.32 t^2) on [0.5, 3], z the standardized "
        "log food expenditure": gel.Problem(gel.ET(), [tail]),
    }


def main(arguments: list[str] | None = None) -> int:
    """Print each cross-check. The exit status is 1 if any is not verified."""
    argparse.ArgumentParser(prog="python -m cvxgel", description=__doc__).parse_args(arguments)
    print(f"cvxgel {gel.__version__} on Engel's budgets of 235 households")
    verdicts = []
    for question, problem in demonstrations().items():
        verification = problem.verify()
        print(f"\n{question}\n\n{verification}")
        verdicts.append(verification.ok)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
