"""Write the files of format version 2, and the numbers that they must give.

Run as ``python -m tests.storage.version2.make``, but never after the format's release:
these files stand for those on users' disks. It writes only the missing ones.
"""

import json
import warnings
from pathlib import Path

import numpy as np

import svcmstats as svcm
from tests.storage.meanings.make import frame as plain_frame

FOLDER = Path(__file__).parent
BASE, PANEL = "y ~ vc(x, u) + ", {"unit": "firm", "time": "wave"}
# The formula, and the keywords of the model and of its fit.
CASES = {
    "every_level": ("y ~ vc(0 + C(g), u) + b:z + C(c, Treatment(2)):x", {}, {}),
    "lags": ("diff(y) ~ vc(lag(x), u) + lead(z)", PANEL, {}),
    "summaries": (BASE + "I(z - z.mean()) + z.rank()", {"weights": "size"}, {}),
    "times_with_gaps": ("y ~ vc(1 + x, u)", {"time": "date"}, {}),
    "numeric_time": ("y ~ vc(1 + x, t)", {}, {"method": "local_linear"}),
    "second_mode": ("y ~ vc(1 + x, modes)", {}, {"cluster": ["firm", "year"]}),
    "separated": ("count ~ x", {"absorb": "firm + wave", "family": "poisson"}, {}),
    "breaks": ("y ~ vc(x, u, breaks=[0.5], ref=0.25) + z", {}, {}),
    "without_index": ("y ~ vc(dose, since, breaks=[0], ref=-0.2)", {}, {}),
    "cyclic": ("y ~ vc(1, date, period='year') + vc(x, t, period=7)", {}, {}),
    "surface": ("y ~ vc(1 + x, (u, z))", {}, {"cluster": "firm"}),
}


def frame():
    data = plain_frame()
    treated = data.z > -0.5
    return data.assign(dose=data.x * treated, since=(data.u - 0.5).where(treated))


def measure(result):
    """Return what the fit means, and its estimates."""
    problem, rows = result._state.problem, frame()[10:20]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", svcm.exceptions.ExtrapolationWarning)
        predicted = result.predict(rows).dropna().tolist()
    names = [*result.params.index, *result.edf.index]
    return {
        "facts": [result.model.formula, result.cov_type, result.nobs, *names],
        "groups": [
            [each.name, np.asarray(each.positions).tolist(), each.codes.tolist()]
            for each in problem.assumed.groups
        ],
        "dropped": problem.design.dropped,
        "bulk": list(problem.rows.spreads[0].bulk),
        "fitted": result.fittedvalues.tolist(),
        "predicted": predicted,
    }


if __name__ == "__main__":
    expected = json.loads((FOLDER / "expected.json").read_text())
    for name, (formula, model, options) in CASES.items():
        if (FOLDER / f"{name}.svcm").exists():
            continue
        result = svcm.from_formula(formula, frame(), **model).fit(**options)
        result.save(FOLDER / f"{name}.svcm")
        expected[name] = measure(result)
    (FOLDER / "expected.json").write_text(json.dumps(expected, allow_nan=False) + "\n")
