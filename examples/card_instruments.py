"""Instrumental variables: does the return to schooling change with experience?

Growing up near a college instruments schooling, as in Card (1995). That bounds one
return for all men. It hardly moves the schooling of men with little experience, so the
limits of a varying return are infinite there.
"""

from pathlib import Path

import svcmstats as svcm

CONTROLS = "black + smsa + south"
IV = {"endogenous": "educ", "instruments": "nearc4"}
OUTPUT = Path(__file__).parent / "output"

card = svcm.datasets.card.load()
constant = f"lwage ~ vc(1, exper) + educ + {CONTROLS}"
fits = {
    "Least squares": svcm.from_formula(constant, card).fit(),
    "Instrumented": svcm.from_formula(constant, card, **IV).fit(),
}
print(svcm.compare(fits), end="\n\n")
print(
    "Anderson-Rubin limits:",
    fits["Instrumented"].conf_int().loc["educ"].round(3).tolist(),
)

varying = svcm.from_formula(
    f"lwage ~ vc(1 + educ, exper) + {CONTROLS}", card, **IV
).fit()
print(varying.summary(), end="\n\n")
print(varying.curves("educ", at=[4, 8, 12, 16]).round(3))

OUTPUT.mkdir(exist_ok=True)
labels = {"educ": "years of schooling", "exper": "Years of experience"}
varying.plot("educ", labels=labels).savefig(OUTPUT / "card_instruments.png", dpi=200)
