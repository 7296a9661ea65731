"""Compare OLS, the BIC's local linear fit and the partial spline on the Boston data.

Prediction errors come from ten-fold cross-validation, repeated over shuffles. The
partition, the bandwidth and the lambdas are chosen anew inside each fold.

Crime enters in logs. In levels a few tracts have such leverage on its curve that both
varying fits have a larger held-out squared error than OLS.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import svcmstats as svcm

# OLS gets the index as a regressor, since the others have a varying intercept.
LINEAR = "MEDV ~ np.log(CRIM) + RM + TAX + NOX + PTRATIO + AGE + np.sqrt(LSTAT)"
VARYING = "MEDV ~ vc(1 + np.log(CRIM) + RM + TAX + NOX, np.sqrt(LSTAT)) + PTRATIO + AGE"
FOLDS, SHUFFLES = 10, 5
OUTPUT = Path(__file__).parent / "output"


def fit_all(data):
    model = svcm.from_formula(VARYING, data)
    return {
        "OLS": smf.ols(LINEAR, data).fit(cov_type="HC3"),
        "Local linear (BIC)": model.select("bic").fit("local_linear"),
        "Partial spline": model.fit(),
    }


def held_out_errors(data, rng):
    """Return each model's error on each row, from the fit that left its fold out."""
    folds, errors = rng.permutation(len(data)) % FOLDS, []
    for fold in range(FOLDS):
        test, fits = data[folds == fold], fit_all(data[folds != fold])
        with warnings.catch_warnings():
            # Two folds hold the ends of the index, where coefficients are held level.
            warnings.simplefilter("ignore", svcm.exceptions.ExtrapolationWarning)
            found = {name: test.MEDV - fit.predict(test) for name, fit in fits.items()}
        errors.append(pd.DataFrame(found))
    return pd.concat(errors)


boston = svcm.datasets.boston.load()
rng = np.random.default_rng(0)
errors = pd.concat([held_out_errors(boston, rng) for _ in range(SHUFFLES)])
scores = {
    "CV root mean sq. error": np.sqrt((errors**2).mean()),
    "CV mean abs. error": errors.abs().mean(),
}
comparison = svcm.compare(fit_all(boston), extra=scores)
print(comparison)

OUTPUT.mkdir(exist_ok=True)
(OUTPUT / "boston_comparison.tex").write_text(comparison.as_latex(), encoding="utf-8")
figure = comparison.plot(["np.log(CRIM)", "RM", "TAX", "NOX"], original_scale=True)
figure.savefig(OUTPUT / "boston_comparison.png", dpi=200)
print(f"\nThe table and the figure are in {OUTPUT}")
