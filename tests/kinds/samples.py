"""Data for event studies, breaks, cycles and surfaces."""

import numpy as np
import pandas as pd


def panel(units=60, periods=12, seed=0, pretrend=0.0):
    """Staggered adoption; a third of the units are never treated."""
    rng = np.random.default_rng(seed)
    unit, year = np.divmod(np.arange(units * periods), periods)
    cohort = np.array([0, 4, 6, 0, 8, 6])[unit % 6]
    t = np.where(cohort > 0, year - cohort, np.nan)
    effect = np.nan_to_num(np.where(t >= 0, 2 - np.exp(-t / 3), pretrend * (t + 1)))
    y = (
        effect
        + rng.normal(size=units)[unit]
        + np.sin(year)
        + rng.normal(0, 0.5, len(t))
    )
    columns = {"unit": unit, "year": year, "cohort": cohort, "t": t, "effect": effect}
    return pd.DataFrame(columns | {"treated": (cohort > 0) * 1.0, "y": y})


def cross_section(n=500, seed=0):
    """Responses whose coefficient on x jumps, cycles, or varies over a plane."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["tool", "z", "e"])
    data["x"] = data.tool + 0.5 * rng.normal(size=n)
    data["u"], data["v"], data["w"] = rng.random((3, n)) + np.array([[0], [0], [0.5]])
    data["hour"] = 24 * data.u + 24 * rng.integers(0, 3, n)
    data["firm"], data["wave"] = np.divmod(np.arange(n), 10)
    for name, values in truths(data).items():
        data[name] = values * data.x + data.z + 0.5 * data.e
    return data


def truths(data):
    return {
        "broken": np.sin(3 * data.u) + (data.u >= 0.4),
        "pinned": np.sin(3 * data.u) - np.sin(1.5),
        "cyclic": 1 + np.cos(2 * np.pi * data.u),
        "surface": np.sin(3 * data.u) * 2 * data.v + data.v**2,
    }


TERMS = {
    "broken": "vc(x, u, breaks=[0.4])",
    "pinned": "vc(x, u, ref=0.5)",
    "cyclic": "vc(x, hour, period=24)",
    "surface": "vc(x, (u, v))",
}
EVENT = "y ~ vc(treated, t, ref=-1, breaks=[0])"
