"""Quantiles: how do spending on food, and its spread, grow with income?"""

from pathlib import Path

import svcmstats as svcm

# The coefficient on income is the share of it that goes on food.
FORMULA = "foodexp ~ 0 + vc(income, np.log(income))"
OUTPUT = Path(__file__).parent / "output"

engel = svcm.datasets.engel.load()
results = svcm.from_formula(FORMULA, engel, quantile=0.5).fit()
print(results.summary())

OUTPUT.mkdir(exist_ok=True)
labels = {"vc(income, np.log(income))": "Share spent on food"}
figure = results.plot_quantiles([0.1, 0.5, 0.9], original_scale=True, labels=labels)
figure.savefig(OUTPUT / "engel_quantiles.png", dpi=200)
