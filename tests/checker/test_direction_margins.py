"""What a direction must pay for before it proves infeasibility or a face."""

import numpy as np

import cvxgel as gel
from cvxgel.checker.directions import examine, largest_mass, pinned_by, recession, scores_and_slack
from cvxgel.data.numeric.arrays import EPS
from tests.checker.by_hand import claim_of, close_to, vectors

Y, CHI, INF = np.array([-1.0, 1]), gel.ChiSquare(), np.inf


def is_infeasible(claim, *direction):
    found = examine(claim, vectors(*direction), None)
    return bool(found and found.infeasible)


def test_only_positive_weights_of_mass_one_have_a_total_size_of_one():
    column = gel.Moments(Y)
    assert largest_mass(claim_of(gel.ET(), column)) == 1
    assert largest_mass(claim_of(gel.ET(), column, normalize=False)) == INF
    assert largest_mass(claim_of(gel.Bounded(CHI, -3, 2), column)) == 3
    assert largest_mass(claim_of(gel.Bounded(CHI, -3, 5), column)) == 5


def test_a_gain_must_exceed_the_slack_of_the_level_rows():
    # The two targets clash by `gap`, and the scores are exactly 0.
    for gap, is_proved in (2.0**-42, True), (2.0**-44, False):
        claim = claim_of(gel.ET(), gel.Moments(np.c_[Y, Y], [gap, 0]))
        assert is_infeasible(claim, gap, [1, -1]) == is_proved


def test_targets_that_clash_only_by_their_own_rounding_prove_nothing():
    # 64 roundings of 2¹⁴ are 2⁻³². Far enough out, a share of the data's spread is the limit.
    cases = (14, -31, True), (14, -33, False), (27, -21, True), (27, -24, False)
    for power, clash, is_proved in cases:
        shift, gap = 2.0**power, 2.0**clash
        claim = claim_of(gel.ET(), gel.Moments(Y + shift, shift + gap), gel.Moments(Y))
        assert is_infeasible(claim, gap, 1, -1) == is_proved


def test_signed_weights_on_level_rows_must_be_ruled_out_to_a_huge_size():
    # The scores are ∓2⁻⁴⁵ and count as 0, but weights of size 1e6 could gain 3e-8 on them.
    def is_proved(gap, divergence=CHI, unit=1.0, far=1.0):
        twins = gel.Moments(unit * np.c_[Y * (1 + 2.0**-45), Y], [unit * gap, 0])
        claim = claim_of(divergence, twins, gel.Moments(unit * Y, lower=0, upper=unit * far))
        return is_infeasible(claim, gap, np.array([1, -1]) / unit, 0)

    for unit in 2.0**-10, 2.0**10:
        assert is_proved(2.0**-24, unit=unit)
        assert not is_proved(2.0**-26, unit=unit)
        # A far bound could call for weights that are larger still.
        assert not is_proved(2.0**-24, unit=unit, far=1e3)
    assert is_proved(2.0**-36, gel.ET())


def test_the_slack_of_a_row_counts_at_the_size_of_its_ratio():
    claim = claim_of(gel.Bounded(CHI, -3, 5), gel.Moments(Y), normalize=False)
    found = recession(claim, claim.supports(vectors(1)), None)
    assert (found.gain, found.error, found.leak) == (-4, close_to(4 * 256 * EPS), 0)


def test_the_slack_of_a_score_covers_doubtful_multipliers_and_underflow():
    claim = claim_of(CHI, gel.Moments(Y), normalize=False)
    [support] = claim.supports(vectors(-1))
    doubtful = support._replace(error=np.array([0.5]))
    assert scores_and_slack(claim.pool, [doubtful])[1] == close_to([0.5, 0.5])
    [columns] = support.columns
    short = support._replace(columns=[columns._replace(rounding=0.25)])
    assert scores_and_slack(claim.pool, [short])[1] == close_to([0.25, 0.25])
    feasible = claim_of(gel.EL(), gel.Moments([-0.4, 9]), normalize=False)
    assert examine(feasible, vectors(-5e-324), None) is None


def test_a_direction_that_overflows_proves_nothing():
    claim = claim_of(gel.ET(), gel.Moments(1e10 * Y))
    assert examine(claim, vectors(1, 1e300), None) is None
    assert examine(claim, vectors(np.nan, 0), None) is None


def test_faces_add_up_and_a_forced_ratio_stays_forced():
    claim = claim_of(gel.ET(), gel.Moments([[-1, 5], [0, -1], [0, 0]]))
    first, second = vectors(0, [1, 0]), vectors(0, [0, 1])
    assert pinned_by(claim, [second]) is None
    assert np.isnan(pinned_by(claim, [first, second])).tolist() == [False, False, True]
    assert examine(claim, first, pinned_by(claim, [first])) is None


def test_a_face_on_which_a_ratio_is_zero_is_infeasible_under_el():
    assert is_infeasible(claim_of(gel.EL(), gel.Moments(Y, 1)), 0, 1)


def test_a_direction_is_reported_without_the_mass_and_scaled_to_one():
    rows = gel.Moments([[1, 1], [2, 2]])
    fixed, free = claim_of(gel.EL(), rows), claim_of(gel.EL(), rows, normalize=False)
    assert examine(fixed, vectors(0.25, [-0.5, 0.125]), None).direction.tolist() == [-1, 0.25]
    assert examine(free, vectors([-0.5, 0.125]), None).direction.tolist() == [-1, 0.25]


def test_a_penalty_that_is_not_priced_does_not_spoil_a_direction():
    claim = claim_of(gel.ET(), gel.Moments([1, 2]), gel.Ridge(Y, delta=1))
    assert is_infeasible(claim, 0.5, -1, 0)


def test_a_direction_with_an_infinite_term_score_or_slack_is_not_followed():
    claim = claim_of(gel.Bounded(CHI, 0, 2), gel.Moments(1e10 * Y, lower=0), normalize=False)
    [support] = claim.supports(vectors(1))
    assert recession(claim, [support], None) is not None
    for part in {"value": -INF}, {"multipliers": np.full(1, 1e300)}, {"error": np.full(1, INF)}:
        assert recession(claim, [support._replace(**part)], None) is None


def test_signed_weights_gain_on_a_level_row_whose_score_is_negative():
    # A weight of -2¹⁹ on the first row meets both targets.
    twins = gel.Moments([[1, 1 + 2.0**-45], [-1, -1], [3, 3]], [2.0**-26, 0])
    assert not is_infeasible(claim_of(CHI, twins), 2.0**-26, [1, -1])


def forced_by_a_top_mean(column, short=0.0):
    """The rows that must be at their cap to offset one more row, with a sum of `short` to spare."""
    top = gel.Moments([*column, 2 * short - 3 * sum(column)])
    pinned = pinned_by(claim_of(gel.Bounded(CHI, 0.5, 1.5), top, normalize=False), [vectors(1)])
    return [] if pinned is None else np.flatnonzero(pinned == 1.5).tolist()


def test_a_face_does_not_force_a_row_that_the_rounding_of_its_gain_could_free():
    assert forced_by_a_top_mean([1, 1, 1, 2.0**-30]) == [0, 1, 2, 3]
    assert forced_by_a_top_mean([1, 1, 1, 2.0**-36]) == [0, 1, 2]
    assert forced_by_a_top_mean([1, 1, 1, 2.0**-30], short=1024 * EPS) == [0, 1, 2]


def test_one_outlying_score_does_not_make_a_face():
    assert forced_by_a_top_mean([1, *[2.0**-14] * 3]) == []


def test_the_slack_of_a_score_grows_as_the_share_of_its_sample_falls():
    claim = claim_of(CHI, gel.Moments(Y, sample="a"), gel.Moments(Y, sample="b"), normalize=False)
    first, second = claim.supports(vectors(1, 0))
    short = first._replace(columns=[first.columns[0]._replace(rounding=0.25)])
    assert scores_and_slack(claim.pool, [short, second])[1][:2] == close_to([0.5, 0.5])


def test_a_score_that_underflows_counts_as_zero():
    claim = claim_of(CHI, gel.Moments(Y), normalize=False)
    scores, slack = scores_and_slack(claim.pool, claim.supports(vectors(1e-310)))
    assert (np.abs(scores) < slack).all()


def test_a_row_that_a_face_leaves_free_cannot_make_it_infeasible():
    class Capped(gel.ET):
        def cost(self, ratios):
            return np.where(ratios < 2, super().cost(ratios), INF)

    found = examine(claim_of(Capped(), gel.Moments([-1, 0, 0])), vectors(0, 1), None)
    assert not found.infeasible
