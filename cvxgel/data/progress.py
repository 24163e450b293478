"""Progress bars, shown only where someone is watching."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """A bar on a terminal or in a notebook, which never reaches a log."""
    is_watched = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    return tqdm(items, description, leave=False, disable=not is_watched, **{"delay": 2, **options})
