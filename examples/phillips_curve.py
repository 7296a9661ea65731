"""A Phillips curve on a date index, by least squares and with an instrument.

A date index gives HAC errors. Unemployment may respond to the same shocks as inflation,
so the second fit instruments it with its value two quarters before.
"""

from pathlib import Path

import svcmstats as svcm

FORMULA = "infl ~ vc(1 + unemp, date) + last_infl"
OUTPUT = Path(__file__).parent / "output"

macro = svcm.datasets.macrodata.load().iloc[1:]  # the first inflation rate is unknown
macro = macro.assign(last_infl=macro.infl.shift(), past=macro.unemp.shift(2)).dropna()

plain = svcm.from_formula(FORMULA, macro).fit()
results = svcm.from_formula(
    FORMULA, macro, endogenous="unemp", instruments="past"
).fit()
print(results.summary())

OUTPUT.mkdir(exist_ok=True)
comparison = svcm.compare({"Least squares": plain, "Instrumented": results})
figure = comparison.plot("unemp", labels={"unemp": "unemployment"})
figure.savefig(OUTPUT / "phillips_curve.png", dpi=200)
