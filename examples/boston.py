"""Select, fit, summarise and plot a semivarying model of Boston house prices.

Does the price of a room, or of crime or bad air, depend on how poor a tract is?
"""

from pathlib import Path

import numpy as np

import svcmstats as svcm

FORMULA = "LOGMEDV ~ vc(1 + LOGCRIM + RM + TAX + NOX, np.sqrt(LSTAT)) + PTRATIO + AGE"
LABELS = {
    "Intercept": "Log price, average tract",
    "LOGCRIM": "log crime",
    "RM": "rooms",
    "TAX": "tax rate",
    "NOX": "pollution",
    "LSTAT": "Lower-status share (%)",
}
OUTPUT = Path(__file__).parent / "output"

boston = svcm.datasets.boston.load()
boston["LOGMEDV"], boston["LOGCRIM"] = np.log(boston.MEDV), np.log(boston.CRIM)
# With centred regressors, the intercept is the log price of an otherwise average tract.
centred = ["LOGCRIM", "RM", "TAX", "NOX", "PTRATIO", "AGE"]
boston[centred] -= boston[centred].mean()

selection = svcm.from_formula(FORMULA, boston).select()
print(selection.summary(), end="\n\n")

results = selection.fit()
print(results.summary())

OUTPUT.mkdir(exist_ok=True)
figure = results.plot(original_scale=True, labels=LABELS)
figure.savefig(OUTPUT / "boston.png", dpi=200)
print(f"\nThe figure is in {OUTPUT / 'boston.png'}")
