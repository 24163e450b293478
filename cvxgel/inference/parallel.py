"""Independent work goes through joblib, with a progress bar once it has run for a while."""

from collections.abc import Callable, Sequence
from typing import Any

from joblib import Parallel, delayed

from cvxgel.data.progress import progress


def run_all(
    function: Callable[[Any], Any], tasks: Sequence[Any], n_jobs: int | None, what: str
) -> list[Any]:
    """`function` of each task, in order. The bar counts tasks as they are handed out."""
    return Parallel(n_jobs)(delayed(function)(task) for task in progress(tasks, what))
