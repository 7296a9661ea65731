"""Two-stage least squares: does the return to schooling change with experience?

Growing up near a college instruments schooling, as in Card (1995). It hardly moves the
schooling of men with little experience, and the fit says so.
"""

from pathlib import Path

import svcmstats as svcm

FORMULA = "lwage ~ vc(1 + educ, exper) + black + smsa + south"
OUTPUT = Path(__file__).parent / "output"

card = svcm.datasets.card.load()
model = svcm.from_formula(FORMULA, card, endogenous="educ", instruments="nearc4")
results = model.fit()
print(results.summary(), end="\n\n")

least_squares = svcm.from_formula(FORMULA, card).fit()
print(svcm.compare({"Least squares": least_squares, "Instrumented": results}))

OUTPUT.mkdir(exist_ok=True)
labels = {"educ": "years of schooling", "exper": "Years of experience"}
results.plot("educ", labels=labels).savefig(OUTPUT / "card_instruments.png", dpi=200)
