"""Make applied_linearmodels.csv from applied_data.csv, with linearmodels 7.1."""

from pathlib import Path

import pandas as pd
from linearmodels import IV2SLS, PanelOLS

HERE = Path(__file__).parent

data = pd.read_csv(HERE / "applied_data.csv").assign(c=lambda d: d.u - 0.5)
panel = data.set_index(["unit", "period"])
one_way, two_way = "y ~ 1 + x*c + z + EntityEffects", " + TimeEffects"
iv = "y ~ 1 + c + z + [x + x:c ~ w1 + w1:c]"
dummies = iv + " + C(unit) + C(period)"
by_unit = {"cov_type": "clustered", "cluster_entity": True, "group_debias": True}

fits = {
    "unit nonrobust": PanelOLS.from_formula(one_way, panel).fit(),
    "unit cluster": PanelOLS.from_formula(one_way, panel).fit(**by_unit),
    "both nonrobust": PanelOLS.from_formula(one_way + two_way, panel).fit(),
    "both HC1": PanelOLS.from_formula(one_way + two_way, panel).fit(cov_type="robust"),
    "weighted nonrobust": PanelOLS.from_formula(
        one_way + two_way, panel, weights=panel.weight
    ).fit(),
}
for name, formula, weights in [
    ("iv", iv, None),
    ("iv-weighted", iv, data.weight),
    ("iv-both", dummies, None),
]:
    model = IV2SLS.from_formula(formula, data, weights=weights)
    fits[f"{name} nonrobust"] = model.fit(cov_type="unadjusted", debiased=True)
    fits[f"{name} HC1"] = model.fit(cov_type="robust", debiased=True)
    if name != "iv-both":
        fits[f"{name} cluster"] = model.fit(
            cov_type="clustered", clusters=data.unit, debiased=True
        )

terms = ["x", "x:c", "z"]
tables = {
    name: pd.DataFrame({"estimate": fit.params[terms], "se": fit.std_errors[terms]})
    for name, fit in fits.items()
}
pd.concat(tables, names=["model", "term"]).to_csv(HERE / "applied_linearmodels.csv")
