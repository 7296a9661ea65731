"""A Phillips curve on a date index, by least squares and with instruments.

A date index gives HAC errors. Unemployment may respond to the same shocks as inflation,
so the second fit instruments it with its values two and three quarters before. Its
limits allow for how little of their variation is left beside the varying intercept.
"""

from pathlib import Path

import svcmstats as svcm

FORMULA = "infl ~ vc(1 + unemp, date) + lag(infl)"
OUTPUT = Path(__file__).parent / "output"

macro = svcm.datasets.macrodata.load().iloc[1:]  # the first inflation rate is unknown

results = svcm.from_formula(
    FORMULA,
    macro,
    time="date",
    endogenous="unemp",
    instruments="lag(unemp, 2) + lag(unemp, 3)",
).fit()
print(results.summary(), end="\n\n")
print(results.average_effects("unemp").round(3))

# The same quarters, once its one lag is taken.
plain = svcm.from_formula(FORMULA, macro.iloc[2:], time="date").fit()
OUTPUT.mkdir(exist_ok=True)
comparison = svcm.compare({"Least squares": plain, "Instrumented": results})
figure = comparison.plot("unemp", labels={"unemp": "unemployment"})
figure.savefig(OUTPUT / "phillips_curve.png", dpi=200)
