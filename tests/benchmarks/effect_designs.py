"""Designs for `treatment_effect`, in the form that `size` takes."""

from functools import partial

import numpy as np
from scipy import special

import cvxgel as gel
from cvxgel import inference


def assigned(n, q, draw, offset=-0.7):
    """Gaussian covariates, of which three decide the chance of treatment."""
    x = draw.normal(size=(n, q))
    return x, draw.uniform(size=n) < special.expit(x[:, :3] @ [0.6, -0.4, 0.3] + offset)


def mean_among_treated(offset=-0.7):
    """Of the first covariate, by Stein's identity and quadrature."""
    nodes, masses = np.polynomial.hermite_e.hermegauss(40)
    chance = special.expit(np.linalg.norm([0.6, -0.4, 0.3]) * nodes + offset)
    return 0.6 * (masses @ (chance * (1 - chance))) / (masses @ chance)


def effect(estimand, n, q, law, shift, draw, **options):
    """The effect varies with the first covariate. Its standard error is about 3.4 / √n."""
    x, treated = assigned(n, q, draw)
    centre = mean_among_treated() if estimand == "ATT" else 0
    gain = 2 * (x[:, 0] - centre) + 3.4 * shift / np.sqrt(n)
    y = x[:, :3] @ [2, 1, -1] + treated * gain + law(draw, n)
    return inference.treatment_effect(y, treated, x, estimand=estimand, **options)


def curved(estimand, law, shift, draw, **options):
    """The outcome is not linear in what is balanced, and has levels and unequal variances."""
    x, treated = assigned(200, 3, draw, offset=0)
    level = draw.choice(list("abcd"), 200, p=[0.4, 0.3, 0.2, 0.1])
    y = x[:, 0] + x[:, 1] * x[:, 2] + (level == "a") + law(draw, 200) * np.hypot(1, x[:, 0])
    covariates = {"level": level} | dict(enumerate(x.T))
    return inference.treatment_effect(
        y + 0.29 * shift * treated, treated, covariates, estimand=estimand, **options
    )


def events(estimand, law, shift, draw, **options):
    """About 60 rows are treated, and in a tenth of the samples none of them has an event."""
    x, treated = assigned(300, 3, draw, offset=-1.5)
    y = draw.uniform(size=300) < (0.2 + shift / 14 * treated) ** 2
    return inference.treatment_effect(y, treated, x, estimand=estimand, **options)


def villages(estimand, law, shift, draw, calibration, **options):
    """Whole clusters are treated, and the rows have sampling weights."""
    ids = np.repeat(np.arange(30), 10)
    treated = ids < 12
    x = draw.normal(size=(300, 2)) + 0.5 * draw.normal(size=(30, 2))[ids] + 0.3 * treated[:, None]
    y = x.sum(axis=1) + 0.6 * draw.normal(size=30)[ids] + 0.8 * law(draw, 300)
    return inference.treatment_effect(
        y + 0.27 * shift * treated,
        treated,
        x,
        estimand=estimand,
        calibration=calibration,
        base_weights=draw.lognormal(0, 0.5, 300),
        sampling=None if calibration else inference.Clusters(ids),
        **options,
    )


DESIGNS = {
    f"Effect, {estimand}, {label}": design
    for estimand in ("ATT", "ATE")
    for label, design in {
        "n = 100, 3 covariates": partial(effect, estimand, 100, 3),
        "n = 100, 8 covariates": partial(effect, estimand, 100, 8),
        "n = 500, 3 covariates": partial(effect, estimand, 500, 3),
        "n = 200, bounded weights": partial(
            effect, estimand, 200, 3, divergence=gel.Bounded(gel.ChiSquare(), 0.1, 4)
        ),
        "n = 200, curved outcome, levels": partial(curved, estimand),
        "n = 300, 4% events": partial(events, estimand),
        "30 clusters, weighted": partial(villages, estimand),
    }.items()
}
