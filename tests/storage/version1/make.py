"""Write the files of format version 1, and the numbers that they must give.

Run as ``python -m tests.storage.version1.make``, but never after the format's release:
these files stand for those on users' disks.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from tests.storage.cases import CASES, frame

FOLDER = Path(__file__).parent
NAMES = (
    *("absorbed", "applied_arrays", "cluster_spline", "dates", "given_bandwidth"),
    *("hac", "knots_by_curve", "lags", "linear", "negative_binomial", "periods"),
    *("poisson", "quantile", "selected_arrays", "transforms", "two_indices"),
    "variables",
)
NUMBERS = {
    "x": [0.5, -1.0, 2.0],
    "u": [0.3, 0.5, 0.7],
    "v": [0.2, 0.5, 0.8],
    "z1": [1.0, 0.0, -0.5],
    "z2": [0.1, 0.2, 0.3],
    "w": [1.0, 2.0, 1.5],
}
NEW = pd.DataFrame(NUMBERS).assign(
    y=1.0,
    gaps=0.4,
    extra=3.0,
    firm=1,
    g=["north", "süd", "we'st"],
    size=lambda rows: pd.cut(rows.v, [0, 0.3, 0.6, 1]),
    when=pd.date_range("2020-09-01", periods=3, freq="180D", tz="Europe/Paris"),
    quarter=pd.period_range("2020-09-01", periods=3, freq="Q-MAR"),
)


def measure(name, result):
    """Return what must stay exact, the estimates, and the standard errors."""
    keywords = {"effects": False} if name in ("absorbed", "applied_arrays") else {}
    rows = [NEW]
    if name.endswith("arrays"):
        rows = [np.column_stack([np.ones(3), NEW.x, NEW.z2]), NEW.u, NEW[["z1"]]]
        keywords |= {"offset": 0.4} if keywords else {}
    # The default grid may change, so curves are read at fixed points.
    at = {
        index.name: index.from_unit([0.3, 0.6])
        for index in result._state.design.indices
    }
    curves = result.curves(at=at)
    return {
        "facts": [result.model.formula, result.method, result.cov_type, result.nobs],
        "labels": [*result.params.index, *result.edf.index, *result.resid.index[:3]],
        "estimates": {
            "params": result.params.tolist(),
            "curves": curves.estimate.tolist(),
            "edf": result.edf.tolist(),
            "predictions": result.predict(*rows, **keywords).dropna().tolist(),
        },
        "errors": [*result.bse, *curves.se],
    }


if __name__ == "__main__":
    expected = {}
    for name in NAMES:
        result = CASES[name](frame(150))
        result.save(FOLDER / f"{name}.svcm")
        expected[name] = measure(name, result)
    text = json.dumps(expected, indent=1, allow_nan=False)
    (FOLDER / "expected.json").write_text(text + "\n")
