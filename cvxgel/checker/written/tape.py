"""A record of how each affine map was computed, so that new Parameters need no new reading."""

from collections.abc import Callable, Sequence

from cvxgel.checker.written.affine import Affine

_NOTHING = Affine.constant(0.0)


class Tape:
    """Affine maps by number, each computed from earlier ones."""

    def __init__(self) -> None:
        self.maps: list[Affine] = []
        # The steps that depend on a Parameter, by the number of their result.
        self._steps: dict[int, tuple[Callable[..., Affine], Sequence[int | None]]] = {}

    def record(
        self, operation: Callable[..., Affine], *inputs: int | None, varies: bool = False
    ) -> int:
        """Compute a map now, and give its number. It `varies` if it reads a Parameter itself."""
        number = len(self.maps)
        self.maps.append(operation(*[None if k is None else self.maps[k] for k in inputs]))
        if varies or not self._steps.keys().isdisjoint(inputs):
            self._steps[number] = operation, inputs
        return number

    def replayed(self) -> list[Affine]:
        """Every map, at the present values of the Parameters."""
        maps = list(self.maps)
        for number, (operation, inputs) in self._steps.items():
            maps[number] = operation(*[None if k is None else maps[k] for k in inputs])
        return maps

    def keep_only(self, number: int) -> None:
        """Let go of every other map that no replay needs."""
        needed = {number, *(k for _, inputs in self._steps.values() for k in inputs)}
        self.maps = [affine if k in needed else _NOTHING for k, affine in enumerate(self.maps)]
