"""Fits of many kinds, and a comparison of all that a user can read from two fits."""

import numpy as np
import pandas as pd
from pandas.testing import assert_frame_equal, assert_series_equal
from statsmodels.genmod import families

import svcmstats as svcm
from tests.samples import FORMULA, sample


def frame(n=240):
    data, rng = sample(n), np.random.default_rng(1)
    data.index = pd.Index([f"row {i}" for i in range(n)], name="id")
    data["g"] = rng.choice(["north", "süd", "we'st"], n)
    data["size"] = pd.cut(data.v, [0, 0.3, 0.6, 1])
    data["when"] = pd.Timestamp("2020-01-01", tz="Europe/Paris") + pd.to_timedelta(
        (data.u * 900).round(), "D"
    )
    data["quarter"] = data.when.dt.tz_localize(None).dt.to_period("Q-MAR")
    data["gaps"] = data.z2.mask(rng.random(n) < 0.05)
    data["plant"] = ("p" + data.firm.astype(str)).mask(rng.random(n) < 0.03)
    data["wiggly"] = data.y + 3 * np.sin(70 * data.u) * data.x
    data["noisy"] = data.y + np.exp(2 * data.x.abs()) * rng.normal(size=n)
    data["tool"] = data.z1 + rng.normal(size=n)
    data["visits"] = rng.poisson(np.exp(0.3 * data.y.clip(-4, 4)) * data.w)
    data["cell"] = rng.integers(0, n // 4, n)  # some hold one row
    data["secret"] = "confidential"
    return data


def case(formula=FORMULA, model=None, **options):
    return lambda data: svcm.from_formula(formula, data, **model or {}).fit(**options)


def kernel_case(*args, **options):
    return case(*args, method="local_linear", **options)


def arrays(data, **keywords):
    x = np.column_stack([np.ones(len(data)), data.x, data.z2])
    return svcm.SVCM(data.y, x, data.u.to_numpy(), data[["z1"]], **keywords)


def with_variables(data):
    power, order, column, extra = 2, ["süd", "north", "we'st"], "z2", data.w * 2  # noqa: F841
    formula = "y ~ vc(x, u) + I(z1 ** power) + C(g, levels=order) + Q(column) + extra"
    return svcm.from_formula(formula, data).fit("local_linear")


COUNTS = "visits ~ vc(1 + x, u) + z1"
CLUSTER = {"cov_type": "cluster", "cov_kwds": {"groups": "plant"}}
CASES = {
    "kernel": kernel_case(),
    "spline": case(method="spline"),
    "linear": case("y ~ x + g"),
    "given_bandwidth": case(bw=0.3, kernel="epanechnikov", estimator="average"),
    "given_lambda": case(method="spline", lam=1e-4, knots=[0.2, 0.5, 0.7]),
    "one_lambda_given": case(method="spline", lam={"x": 0}, knots=5, smoothing="reml"),
    "knots_by_curve": case("wiggly ~ vc(1 + x, u) + z1 + z2", method="spline"),
    "robust_gcv": case("noisy ~ vc(1 + x, u) + z1 + z2", method="spline"),
    "two_indices": case("y ~ vc(1 + x, u) + vc(x + z2, v) + z1"),
    "transforms": kernel_case(
        "y ~ vc(1 + center(x), np.sqrt(u)) + standardize(gaps) + bs(z1, df=4)"
        " + C(g, Treatment('süd')) + size",
        {"weights": "w"},
    ),
    "variables": with_variables,
    "lags": kernel_case("y ~ vc(x, u) + y.groupby(firm).shift(1) + gaps", **CLUSTER),
    "dates": kernel_case("y ~ vc(1 + x, when) + z1"),
    "periods": case("y ~ vc(1 + x, quarter) + z1", method="spline", knots=4),
    "cluster": kernel_case(**CLUSTER),
    "cluster_spline": case(
        method="spline",
        cov_kwds={"groups": ["plant", "year"], "use_correction": False},
    ),
    "hac": kernel_case(cov_kwds={"time": "year", "maxlags": 2}),
    "hac_in_order": kernel_case(cov_type="HAC"),
    **{kind: kernel_case(cov_type=kind) for kind in ("nonrobust", "HC0", "HC1", "HC2")},
    "absorbed": kernel_case(model={"absorb": "plant + g:size"}),
    "absorbed_spline": case(model={"absorb": "cell"}, method="spline", cov_type="HC1"),
    "instruments": case(model={"endogenous": "z1", "instruments": "tool + C(g)"}),
    "instrumented_curve": case(
        "y ~ vc(1 + z1, u) + x",
        {"endogenous": "z1", "instruments": "tool", "absorb": "firm"},
    ),
    "logit": case("I(y > 1) ~ vc(1 + x, u) + z1", {"family": "logit"}),
    "poisson": case(
        COUNTS,
        {"family": "poisson", "offset": "np.log(w)", "absorb": "g"},
        cov_type="HC1",
    ),
    "negative_binomial": case(
        COUNTS, {"family": families.NegativeBinomial(families.links.Power(0.1), 0.3)}
    ),
    "quantile": case(model={"quantile": 0.25}),
    "offset": kernel_case(model={"offset": "gaps"}),
    "applied_arrays": lambda data: arrays(
        data, absorb=data.firm, endogenous="z1", instruments=data.tool, offset=data.gaps
    ).fit(),
    "arrays": lambda data: arrays(data, weights=data.w * (data.v > 0.1)).fit(
        "local_linear"
    ),
    "selected_arrays": lambda data: arrays(data).select().fit("spline"),
    "selected": lambda data: (
        svcm.from_formula("y ~ vc(1 + x + gaps + z1, u)", data)
        .select(**CLUSTER)
        .fit("local_linear")
    ),
}


def new_rows(result, data):
    """Return predict's keywords for some rows inside the fitted range."""
    if result._state.design.absorbed:  # only these rows' levels have effects
        data = data.loc[result.resid.index]
    rows = data[data.u.between(0.15, 0.85) & data.v.between(0.1, 0.9)]
    rows = rows.assign(x=rows.x + 0.5, extra=1.0).dropna()
    if result.model.formula:
        return {"data": rows}
    x = np.column_stack([np.ones(len(rows)), rows.x, rows.z2])
    given = {"exog_varying": x, "index": rows.u.to_numpy(), "exog": rows[["z1"]]}
    if result._state.design.absorbed:
        given |= {"absorb": rows.firm, "offset": rows.gaps}
    return given


def assert_same(new, old, data=None):
    # A family or quantile is iterated, and only as far as its convergence rule.
    rtol = 1e-7 if old._state.problem.outcome.is_linear else 1e-4
    close = {"rtol": rtol, "atol": rtol / 100}
    assert str(new.summary()) == str(old.summary())
    assert_series_equal(new.resid, old.resid, check_index_type=False, **close)
    assert_frame_equal(new.cov_params(), old.cov_params(), **close)
    assert_frame_equal(
        new.curves(band="simultaneous"), old.curves(band="simultaneous"), **close
    )
    assert new.bw == old.bw
    if data is not None:
        tables = (f.get_prediction(**new_rows(f, data)) for f in (new, old))
        assert_frame_equal(*(table.summary_frame() for table in tables), **close)
