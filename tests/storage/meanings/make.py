"""Write version 1 files whose formula or data are now read otherwise, or refused.

Run with svcmstats 0.1.0 on the path, and never with a later release.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import svcmstats as svcm

FOLDER = Path(__file__).parent
BASE = "y ~ vc(x, u) + "
# The formula, and the keywords of the model and of its fit.
CASES = {
    "zero_plus": ("y ~ vc(0 + C(g), u) + x", {}, {}),
    "boolean": (BASE + "b:z", {}, {}),
    "base_level": (BASE + "C(c, Treatment(1))", {}, {}),
    "across_rows": (BASE + "I(z - z.mean()) + np.cumsum(z)", {}, {}),
    "shift_in_panel": (BASE + "z.shift(1)", {"absorb": "firm"}, {}),
    "held_square": ("y ~ vc(1 + x, year) + I(year ** 2)", {}, {}),
    "stray_marker": (BASE + "digits", {}, {}),
    "label_variants": (BASE + "typed", {"absorb": "blank"}, {}),
    "absorbed_response": ("size ~ vc(x, u)", {"absorb": "firm"}, {"bw": 0.3}),
    "separated": ("count ~ x", {"absorb": "firm + wave", "family": "poisson"}, {}),
    "exogenous_square": (
        BASE + "np.exp(z) + I(np.exp(z) ** 2)",
        {"endogenous": "np.exp(z)", "instruments": "tool"},
        {},
    ),
    "second_mode": ("y ~ vc(1 + x, modes)", {}, {"method": "local_linear"}),
    "numeric_time": ("y ~ vc(1 + x, t)", {}, {}),
    "hac_in_row_order": ("y ~ vc(1 + x, t)", {}, {"cov_type": "HAC"}),
    "hac_across_gaps": ("y ~ vc(1 + x, date)", {}, {}),
}


def frame(n=120):
    rng, row = np.random.default_rng(0), np.arange(n)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "z", "y"])
    t, g = rng.permutation(row + 10 * (row > 60)), rng.choice(list("abc"), n)
    crossing = row < 3  # zeros that link two sets of firms and waves
    return data.assign(
        y=(data.y + data.x).mask(row % 17 == 5),
        u=rng.random(n),
        g=g,
        b=data.x > 0.3,
        c=pd.Categorical(g, ["none", "a", "b", "c"]),
        firm=row // 6,
        size=row // 6 + 0.5,
        year=1990 + row % 20,
        digits=rng.choice(["0", "1", "."], n),
        typed=rng.choice(["north", "North", "south "], n),
        blank=rng.choice(["", "p", "q", "Q", *"rstuvw"], n),
        wave=row % 6 + 6 * ((row >= 60) | crossing),
        count=np.where(crossing, 0, 1 + rng.poisson(3, n)),
        modes=np.append(rng.uniform(0, 0.1, n - 11), rng.uniform(0.7, 0.75, 11)),
        t=t,
        tool=data.z + 0.3 * np.sin(row),
        date=pd.Timestamp("2020") + pd.to_timedelta(t, "D"),
    )


def measure(result):
    """Return what the fit meant, and its estimates."""
    problem = result._state.problem if hasattr(result, "_state") else result._problem
    groups = [each.codes.tolist() for each in problem.assumed.groups]
    return {
        "facts": [
            result.cov_type,
            result.nobs,
            *result.params.index,
            *result.edf.index,
        ],
        "groups": groups,
        "bulk": list(problem.rows.spreads[0].bulk),
        "fitted": result.fittedvalues.tolist(),
        "predicted": result.predict(frame()[10:20]).dropna().tolist(),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    expected = {}
    for name, (formula, model, options) in CASES.items():
        result = svcm.from_formula(formula, frame(), **model).fit(**options)
        result.save(FOLDER / f"{name}.svcm")
        expected[name] = measure(result)
    (FOLDER / "expected.json").write_text(json.dumps(expected, allow_nan=False) + "\n")
