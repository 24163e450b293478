"""All that relies on more than CVXPY's documented API. Each reliance has its own test."""

import inspect
import pickle
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.transpose import transpose
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.affine.wraps import Wrap
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.atoms.elementwise.huber import HuberAtom
from cvxpy.atoms.elementwise.power import Power, PowerApprox
from cvxpy.atoms.geo_mean import GeoMean, GeoMeanApprox
from cvxpy.atoms.matrix_frac import MatrixFrac
from cvxpy.atoms.pnorm import Pnorm, PnormApprox
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.expressions.leaf import Leaf
from cvxpy.lin_ops.lin_utils import ID_COUNTER, get_id
from cvxpy.reductions.complex2real.complex2real import Complex2Real
from cvxpy.reductions.cone2cone.approx import ApproxCone2Cone
from cvxpy.reductions.dcp2cone.dcp2cone import Dcp2Cone
from cvxpy.reductions.eval_params import replace_params_with_consts
from cvxpy.transforms.partial_optimize import PartialProblem
from cvxpy.utilities.canonical import Canonical
from cvxpy.utilities.solver_context import SolverInfo
from numpy.typing import ArrayLike
from scipy import sparse

from cvxgel.checker.trees import fold, is_a
from cvxgel.data.inputs.labels import axis_labels
from cvxgel.data.numeric.arrays import Array, dense
from cvxgel.data.numeric.matrices import Matrix, fitted

__all__ = [
    "AddExpression", "AffAtom", "Atom", "DivExpression", "Elementwise", "GeoMean", "GeoMeanApprox",
    "HuberAtom", "MatrixFrac", "MulExpression", "NegExpression", "Pnorm", "PnormApprox", "Power",
    "PowerApprox", "Promote", "QuadForm", "Sum", "Wrap",
]  # fmt: skip

# Atoms that only move, repeat or drop the entries of their arguments.
REARRANGEMENTS = (
    index, special_index, Promote, transpose, Hstack, Vstack, Concatenate, Wrap,
    cp.reshape, cp.broadcast_to, cp.real,
)  # fmt: skip

# The cones in which the set of a support function is stated: all that need no approximation.
_EXACT_CONES = SolverInfo(
    supported_constraints={cp.Zero, cp.NonNeg, cp.SOC, cp.PSD, cp.ExpCone, cp.PowCone3D}
)

# The raw statuses with which a backend reports that it caught Ctrl-C.
_INTERRUPTED = {"SCS": ("status_val", -5), "ECOS": ("exitFlag", -4)}


class _LabelNote:
    """The `axis_labels` of a constant's input, or else the reason why they could not be read.

    It is pickled as plain bytes, which only `noted_labels` opens. So loading a CVXPY problem needs
    neither cvxgel nor the library that the labels came from.
    """

    def __init__(self, labels: list[Any] | str) -> None:
        self.labels = labels

    def __reduce__(self) -> tuple[type[bytes], tuple[bytes]]:
        try:
            return bytes, (pickle.dumps(self.labels),)
        except Exception:  # A label can be any object.
            return bytes, (pickle.dumps("they could not be pickled"),)

    def __deepcopy__(self, memo: object) -> "_LabelNote":
        return self


# In ``cp.abs(m) <= series`` or a loss ``x - series``, no object of ours sees the Series, and CVXPY
# drops its labels. So we patch the one method to which `Constant.__init__` hands its raw input.
# Wrapping `__init__` itself would make CVXPY's warnings point at our line, and not at the user's.
_detect_boolean = inspect.unwrap(cp.Constant._detect_boolean)  # After a reload it is our wrapper.


@wraps(_detect_boolean)
def _note_labels(constant: cp.Constant, value: object) -> bool:
    try:
        if labels := axis_labels(value):
            constant._label_note = _LabelNote(labels)
    except Exception as error:  # Only a problem of ours may be refused for this.
        constant._label_note = _LabelNote(str(error))
    return _detect_boolean(value)


cp.Constant._detect_boolean = _note_labels


def noted_labels(node: cp.Expression) -> list[Any]:
    """The `axis_labels` of what a constant was made from. Any other node has none."""
    if (note := getattr(node, "_label_note", None)) is None:
        return []
    labels = pickle.loads(note) if isinstance(note, bytes) else note.labels
    if isinstance(labels, str):
        raise ValueError(
            f"the labels of a constant cannot be matched: {labels}. An array is matched by position"
        )
    return labels if len(labels) == node.ndim else []


class GuardedVariable(cp.Variable):
    """A variable that CVXPY refuses to compile, with the words in `refusal`."""

    refusal: str

    def stand_in(self, problem: cp.Problem | None) -> cp.Expression | None:
        """What to compile in its place, or None to refuse. A lone expression has no `problem`."""
        return None

    def copy(
        self, args: list[cp.Expression] | None = None, id_objects: object = None
    ) -> cp.Expression:
        """CVXPY copies each leaf as it compiles a problem."""
        if (found := self.stand_in(_being_compiled())) is None:
            raise ValueError(self.refusal)
        return super().copy(args, id_objects) if found is self else found


class Substitution:
    """Compile `stand_in(problem)` in place of a plain variable, in any problem that has one.

    This takes the place of the variable's ``copy``. A pickle of it is CVXPY's own method again, so
    that loading the variable does not need cvxgel.
    """

    def __init__(
        self,
        variable: cp.Variable,
        stand_in: Callable[[cp.Variable, cp.Problem], cp.Expression | None],
    ) -> None:
        self._variable, self._stand_in = variable, stand_in
        variable.copy = self

    def __call__(self, *args: object, **options: object) -> cp.Expression:
        variable, problem = self._variable, _being_compiled()
        found = None if problem is None else self._stand_in(variable, problem)
        return type(variable).copy(variable, *args, **options) if found is None else found

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (type(self._variable).copy, self._variable)


class AfterSolve:
    """Call `then(problem)` whenever a solve of any problem sets this variable, even to None.

    A solve sets the variables in the order in which they first appear, and then the dual variables.
    """

    def __init__(self, variable: cp.Variable, then: Callable[[cp.Problem], None]) -> None:
        self._save, self._then = variable.save_value, then
        variable.save_value = self

    def __call__(self, *value: object, **options: object) -> None:
        self._save(*value, **options)
        if (problem := _being_compiled()) is not None:
            self._then(problem)


class Rescaled(GuardedVariable):
    """A variable that a backend sees divided by its `unit`, in any problem."""

    def __init__(self, shape: tuple[int, ...], name: str, unit: Array | float) -> None:
        super().__init__(shape, name=name)
        self.unit = unit
        AfterSolve(self, self._restore)

    def stand_in(self, problem: cp.Problem | None) -> cp.Expression:
        """CVXPY looks for the answer under our id, so the backend's variable takes that."""
        if problem is None:
            return self
        return cp.multiply(self.unit, cp.Variable(self.shape, var_id=self.id))

    def _restore(self, solved: cp.Problem) -> None:
        if self.value is not None:
            set_value(self, self.unit * self.value)


def _being_compiled() -> cp.Problem | None:
    """The problem for which CVXPY called our caller. Only the stack tells a leaf that."""
    frame: Any = inspect.currentframe()
    frame, problem = frame.f_back.f_back, None
    while frame and frame.f_globals.get("__name__", "").startswith("cvxpy."):
        owner = frame.f_locals.get("self")
        if isinstance(owner, PartialProblem) and problem is not None:
            return None  # It finds its own value, with the outer variables held fixed.
        frame, problem = frame.f_back, owner if isinstance(owner, cp.Problem) else problem
    return problem


class IdsInUse:
    """CVXPY counts ids from 1 in each process. Unpickling this skips those of the sender."""

    def __getstate__(self) -> int:
        return int(ID_COUNTER.count)

    def __setstate__(self, count: int) -> None:
        ID_COUNTER.count = max(ID_COUNTER.count, count)


def keep_apart(written: Sequence[object], leaves: Sequence[Leaf] | None = None) -> None:
    """See that CVXPY, which goes by ids, merges none of these objects or their `leaves`."""
    by_id: dict[int, Leaf] = {}
    leaves = leaves_in(written) if leaves is None else leaves
    for leaf in (leaf for leaf in leaves if not is_a(leaf, cp.Constant)):
        other = by_id.setdefault(leaf.id, leaf)
        if getattr(leaf, "identity", id(leaf)) != getattr(other, "identity", id(other)):
            raise ValueError(
                f"{other.name()} and {leaf.name()} are two objects with one CVXPY id, as can "
                "happen after unpickling, and may or may not be meant as one. Pickle together all "
                "that shares a Variable or a Parameter, and load it before you make new ones"
            )
    constraints: dict[int, cp.Constraint] = {}
    for constraint in (c for c in written if isinstance(c, cp.Constraint)):
        while constraints.setdefault(constraint.id, constraint) is not constraint:
            constraint.id = get_id()


def is_copy(ours: cp.Constraint, theirs: cp.Constraint) -> bool:
    """Whether these are one constraint, perhaps pickled. Other processes use its id too."""
    return ours.id == theirs.id and (
        [v.id for v in ours.variables()] == [v.id for v in theirs.variables()]
    )


class Annotated(Wrap):
    """An expression with a note on it. Compiling copies each atom, and the copy drops the note."""

    def copy(
        self, args: list[cp.Expression] | None = None, id_objects: object = None
    ) -> cp.Expression:
        return self if args is None else args[0]

    def validate_arguments(self) -> None:
        pass


class Rebuilt(Wrap):
    """If its argument is not DPP, CVXPY asks this atom for a ``copy`` before every solve."""

    def _supports_diffengine(self) -> bool:
        return False  # That backend would keep the parameters, and make no copy.


def leaves_in(value: Any) -> list[Leaf]:
    """The leaves of an expression or a constraint, or of a list or a dict that holds some.

    CVXPY's own lists miss those in a cone's exponent, a perspective and a support function.
    """
    leaves, waiting = [], [value]
    while waiting:
        value = waiting.pop()
        if not is_a(value, Canonical):
            if isinstance(value, (list, tuple, dict)):
                waiting += reversed(value.values() if isinstance(value, dict) else value)
        elif value.args or not is_a(value, Leaf):
            waiting += reversed([*value.args, *(value.get_data() or ())])
        else:
            leaves.append(value)
            waiting += reversed(value.attributes["bounds"] or ())
    return leaves


def parameters_in(value: object) -> list[cp.Parameter]:
    """The Parameters among `leaves_in`."""
    return [leaf for leaf in leaves_in(value) if is_a(leaf, cp.Parameter)]


def with_present_values(expression: cp.Expression) -> cp.Expression:
    """An expression with constants for its parameters."""
    return replace_params_with_consts(expression)


def constant_value(constant: cp.Expression) -> Matrix:
    """The value of a constant. It may hold variables that have none, as x**0 does."""
    # CVXPY writes x - 1 with a 1 that is repeated and negated, and is slow to evaluate that.
    if type(constant) is NegExpression:
        return -constant_value(constant.args[0])
    if type(constant) is Promote:
        return np.zeros(constant.shape) + dense(constant_value(constant.args[0]))
    if not constant.args or not constant.variables():
        return constant.value

    def leaf(part: cp.Expression) -> Matrix | None:
        if isinstance(part, Power) and part.p.value == 0:
            return np.ones(part.shape)
        return None if part.variables() else part.value

    return fold(constant, leaf, lambda atom, arguments: atom.numeric(arguments))


def index_key(atom: cp.Expression) -> tuple[Any, ...] | None:
    """What stood between the brackets, if the atom is an indexing."""
    if not isinstance(atom, index | special_index):
        return None
    key = atom.get_data()[-1]
    return key if isinstance(key, tuple) else (key,)


def atom_value(atom: cp.Expression, arguments: Sequence[Matrix]) -> Array:
    """An atom at these values of its arguments. No variable is set."""
    value = atom.numeric(list(arguments))
    return np.asarray(dense(value)).reshape(atom.shape)


def atom_jacobians(atom: cp.Expression, arguments: Sequence[Matrix]) -> list[Matrix] | None:
    """The derivative in each argument, with entries in column order; None if there is none."""
    gradients = atom._grad(list(arguments))
    if any(gradient is None for gradient in gradients):
        return None
    return [
        fitted((g if sparse.issparse(g) else np.atleast_2d(g)).T.astype(float)) for g in gradients
    ]


def weighted_entries(mean: GeoMean) -> Array:
    """Which entries of a geometric mean its weights `w` belong to. The others have weight 0."""
    return mean._keep


def cone_form(expression: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
    """CVXPY's own rewriting of an expression or a constraint, in affine terms and cones."""
    reduction = Dcp2Cone()
    methods = reduction.cone_canon_methods
    # Only this atom is told of the cones: others would warn that they could use them.
    reduction.cone_canon_methods = methods | {
        SuppFuncAtom: lambda atom, args, **_: methods[SuppFuncAtom](atom, args, _EXACT_CONES)
    }
    return reduction.canonicalize_tree(expression, False)


def approximating_cones(constraint: cp.Constraint) -> list[cp.Constraint]:
    """The cones that define a quadrature constraint, such as `RelEntrConeQuad`."""
    first, others = ApproxCone2Cone.CANON_METHODS[type(constraint)](constraint, constraint.args)
    return [*others, first]


def real_form(constraints: Sequence[cp.Constraint]) -> list[cp.Constraint]:
    """Constraints that have complex terms, in real ones. Real variables stay as they are."""
    return Complex2Real().apply(cp.Problem(cp.Minimize(0), list(constraints)))[0].constraints


def coordinates_of(variable: cp.Variable) -> Array:
    """For each entry, which of the variable's free numbers it is; -1 if it is always 0."""
    numbers = np.arange(variable.size).reshape(variable.shape, order="F")
    if variable.attributes["diag"]:
        numbers = np.where(np.eye(len(numbers)), numbers, -1)
    elif variable.sparse_idx is not None:
        present = np.full(variable.shape, -1)
        present[variable.sparse_idx] = numbers[variable.sparse_idx]
        numbers = present
    elif variable.ndim > 1 and variable.is_symmetric():
        numbers = np.minimum(numbers, np.swapaxes(numbers, -1, -2))
    else:
        return numbers
    used, order = np.unique(numbers, return_inverse=True)
    return order.reshape(variable.shape) - (used[0] < 0)


def set_value(variable: cp.Variable | cp.Parameter, value: ArrayLike | None) -> None:
    """Set a variable as a solve does, without refusing a miss of its attributes by rounding."""
    variable.save_value(value)


def set_dual_value(constraint: cp.Constraint, values: Sequence[ArrayLike] | None) -> None:
    """Set each part of a constraint's ``dual_value``, or clear them all."""
    for k, variable in enumerate(constraint.dual_variables):
        variable.save_value(None if values is None else values[k])


def solve_quietly(problem: cp.Problem, solver: str, options: dict[str, Any]) -> str:
    """`Problem.solve`, without its warnings of inaccuracy and without swallowing Ctrl-C.

    Warnings cannot be filtered for one thread alone, so we take the steps that give none.
    """
    data, chain, inverse = problem.get_problem_data(solver, ignore_dpp=True, solver_opts=options)
    raw = chain.solve_via_data(problem, data, solver_opts=options)
    if solver in _INTERRUPTED:
        key, code = _INTERRUPTED[solver]
        if raw["info"][key] == code:
            raise KeyboardInterrupt
    solution = chain.invert(raw, inverse)
    if solution.status not in cp.settings.ERROR:
        problem.unpack(solution)
    return str(solution.status)


def stacked_coordinates(variables: Sequence[cp.Variable]) -> tuple[dict[int, Array], int]:
    """`coordinates_of` each variable, by its id, when they lie end to end; and their number."""
    places, size = {}, 0
    for variable in variables:
        numbers = coordinates_of(variable)
        places[variable.id] = np.where(numbers < 0, -1, numbers + size)
        size += int(numbers.max()) + 1
    return places, size
