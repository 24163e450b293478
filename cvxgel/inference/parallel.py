"""Independent work goes through joblib, with a progress bar once it has run for a while."""

from collections.abc import Callable, Sequence
from typing import Any

from joblib import Parallel, delayed
from tqdm import tqdm


def run_all(
    function: Callable[[Any], Any], tasks: Sequence[Any], n_jobs: int | None, what: str
) -> list[Any]:
    """`function` of each task, in order."""
    results = Parallel(n_jobs, return_as="generator")(delayed(function)(task) for task in tasks)
    return list(tqdm(results, desc=what, total=len(tasks), delay=2, leave=False))
