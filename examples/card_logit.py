"""A logit: whose chance of going to college rose with a college nearby?

Experience is age less schooling, so it cannot explain schooling; age is the index.
"""

from pathlib import Path

import svcmstats as svcm

FORMULA = "college ~ vc(1 + nearc4 + black, age) + smsa + south"
OUTPUT = Path(__file__).parent / "output"

card = svcm.datasets.card.load()
card = card.assign(college=card.educ > 12, age=card.educ + card.exper + 6)
results = svcm.from_formula(FORMULA, card, family="logit").fit()
print(results.summary(), end="\n\n")
print(results.marginal_effects("nearc4", at=[24, 29, 34]).round(3))

OUTPUT.mkdir(exist_ok=True)
figure = results.plot_marginal_effects(labels={"nearc4": "a nearby college"})
figure.savefig(OUTPUT / "card_logit.png", dpi=200)
