"""Semivarying coefficient models as a scikit-learn regressor.

This module needs scikit-learn: ``pip install svcmstats[sklearn]``.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from keyword import iskeyword
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from svcmstats._types import Floats
from svcmstats.design import FormulaSource
from svcmstats.design.columns import is_polars
from svcmstats.design.table import Table
from svcmstats.exceptions import (
    DataError,
    ExtrapolationWarning,
    FormulaError,
    OptionError,
)
from svcmstats.fitting.problem import Problem
from svcmstats.model import from_problem
from svcmstats.tidy.prediction import link_to_undo, predict

_SOURCE_KEYWORDS = (
    *("unit", "time", "absorb"),
    *("endogenous", "instruments", "offset", "missing"),
)
_FIT_KEYWORDS = (
    *("method", "gls", "cluster", "cov_type", "cov_kwds"),
    *("bw", "kernel", "estimator", "widen", "lam", "knots", "smoothing"),
)


class SVCMRegressor(RegressorMixin, BaseEstimator):
    """A semivarying coefficient model with scikit-learn's interface.

    Parameters
    ----------
    formula : str
        The right side of a formula, such as ``"vc(x1, u) + x2"``. It names the
        columns of a frame; those of a plain array are ``x0, x1, ...``.
    variables : mapping, optional
        Other names that the formula uses, such as a list of knots or a function.
    unit, time, absorb, endogenous, instruments, offset : str, optional
        As in `svcmstats.from_formula`. They name columns of ``X``.
    family, quantile : optional
        As in `svcmstats.from_formula`.
    effects : bool
        With `absorb`, whether predictions add the fixed effects. Pass False to predict
        for units that the fit has not seen, as under ``GroupKFold``.
    missing : {"raise", "drop"}
        With ``"drop"``, incomplete rows are left out of the fit and predicted as NaN.
    gls, cluster, cov_type, cov_kwds
        As in `svcmstats.SVCM.fit`. Clusters and times are named columns of ``X``.
    method, bw, kernel, estimator, widen, lam, knots, smoothing
        As in `svcmstats.SVCM.fit`; None takes the default there.

    Attributes
    ----------
    results_ : svcmstats.SVCMResults
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if ``X`` had names.

    Examples
    --------
    >>> import svcmstats as svcm
    >>> from sklearn.model_selection import cross_val_score
    >>> from svcmstats.sklearn import SVCMRegressor
    >>> data = svcm.datasets.simulate("A", 200)
    >>> regressor = SVCMRegressor("vc(x1, u) + x2 + x3")
    >>> cross_val_score(regressor, data.drop(columns="y"), data.y).shape
    (5,)
    """

    def __init__(
        self,
        formula: str,
        *,
        variables: Mapping[str, Any] | None = None,
        unit: str | None = None,
        time: str | None = None,
        absorb: Any = None,
        endogenous: Any = None,
        instruments: Any = None,
        offset: str | None = None,
        family: Any = None,
        quantile: float | None = None,
        effects: bool = True,
        missing: str = "raise",
        method: str | None = None,
        gls: bool = False,
        cluster: Any = None,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        bw: Any = None,
        kernel: str | None = None,
        estimator: str | None = None,
        widen: bool | None = None,
        lam: Any = None,
        knots: Any = None,
        smoothing: str | None = None,
    ) -> None:
        self.formula, self.variables, self.missing = formula, variables, missing
        self.absorb, self.endogenous, self.instruments = absorb, endogenous, instruments
        self.offset, self.family, self.quantile = offset, family, quantile
        self.unit, self.time, self.effects = unit, time, effects
        self.gls, self.cluster = gls, cluster
        self.method, self.cov_type, self.cov_kwds = method, cov_type, cov_kwds
        self.bw, self.kernel, self.estimator, self.widen = bw, kernel, estimator, widen
        self.lam, self.knots, self.smoothing = lam, knots, smoothing

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "drop"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "results_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> SVCMRegressor:
        """Fit the model.

        Parameters
        ----------
        X : pandas.DataFrame, polars.DataFrame or array_like of shape (n, m)
        y, sample_weight : array_like of shape (n,)
            Matched to the rows by position, as everywhere in scikit-learn. The weights
            are those of weighted least squares, not counts of repeated rows.

        Returns
        -------
        SVCMRegressor
        """
        self.__dict__.pop("results_", None)  # a failed fit must not look fitted
        if not isinstance(self.formula, str) or re.match(r"[^(\"']*~", self.formula):
            raise FormulaError(
                f"formula={self.formula!r} must be only the right side of a formula, "
                "such as 'vc(x1, u) + x2'. The response is the y given to fit."
            )
        if not isinstance(self.offset, str | None):
            raise OptionError("offset must name a column of X, or be an expression.")
        if y is None:
            raise DataError("fit requires y to be passed, but the target y is None.")
        data = self._frame(X, reset=True)
        response = self._name_response(getattr(y, "name", None), data)
        y = column_or_1d(y, warn=True)
        check_consistent_length(data, y)
        if sample_weight is not None:
            sample_weight = np.asarray(sample_weight)
        # The response goes in as a variable, which spares copying the frame.
        namespace = {**(self.variables or {}), response: y}
        formula = f"{response} ~ {self.formula}"
        try:
            source = FormulaSource(
                formula,
                data,
                weights=sample_weight,
                namespace=namespace,
                **self._given(_SOURCE_KEYWORDS),
            )
        except FormulaError as error:
            if hasattr(self, "feature_names_in_"):
                raise
            raise FormulaError(
                f"{error}\nX has no column names, so its columns are x0, x1, ... To "
                "keep names in a Pipeline, call its set_output(transform='pandas')."
            ) from None
        problem = Problem.from_source(source, self.family, self.quantile)
        self.results_ = from_problem(problem).fit(**self._given(_FIT_KEYWORDS))
        return self

    def predict(self, X: Any) -> Floats:
        """Predict the response.

        Beyond the index's fitted range, coefficients are held at the nearest edge, and
        across a gap in it they are interpolated. Nearly every cross-validation has such
        rows, so they raise no warning here.

        Returns
        -------
        ndarray of shape (n,)
        """
        check_is_fitted(self)
        data = self._frame(X, reset=False)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ExtrapolationWarning)
            state = self.results_._state
            link = link_to_undo(state, "mean")
            series = predict(state, link, (data,), {}, None, self.effects, bridge=True)
        predicted = series.to_numpy(copy=True)
        if self.missing == "raise" and (unknown := np.isnan(predicted).sum()):
            raise DataError(
                f"{unknown} of {len(predicted)} rows have no prediction, because a "
                "value is missing or a curve is not identified there. Impute the "
                "values, or pass missing='drop' to get NaN."
            )
        return predicted

    def _given(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {n: value for n in names if (value := getattr(self, n)) is not None}

    def _frame(self, X: Any, reset: bool) -> Any:
        """Check the columns as scikit-learn does, and name them if they lack names."""
        is_frame = isinstance(X, pd.DataFrame) or (is_polars(X) and len(X.shape) == 2)
        if is_frame:  # its text, categories and dates stay as they are
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            finite = "allow-nan" if self.missing == "drop" else True
            least = 2 if reset else 1
            X = validate_data(
                self, X, reset=reset, ensure_all_finite=finite, ensure_min_samples=least
            )
        positions = [f"x{i}" for i in range(self.n_features_in_)]
        names = list(getattr(self, "feature_names_in_", positions))
        if not is_frame:
            return pd.DataFrame(X, columns=names, copy=False)
        if is_polars(X):
            return X.rename(dict(zip(X.columns, names, strict=True)))
        return X if list(X.columns) == names else X.set_axis(names, axis=1)

    def _name_response(self, name: Any, data: Any) -> str:
        """Choose a name that neither the data nor the formula has, so y cannot leak."""
        if not (isinstance(name, str) and name.isidentifier()) or iskeyword(name):
            name = "y"
        parts = self.formula, self._given(_SOURCE_KEYWORDS), list(self.variables or ())
        table, taken = Table(data), re.findall(r"\w+", f"{parts} np")
        while name in table or name in taken:
            name += "_"
        return name
