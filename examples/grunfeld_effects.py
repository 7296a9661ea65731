"""Fixed effects: how did investment's response to market value and capital drift?"""

from pathlib import Path

import svcmstats as svcm

FORMULA = "np.log(invest) ~ vc(np.log(value) + np.log(capital), year)"
OUTPUT = Path(__file__).parent / "output"

firms = svcm.datasets.grunfeld.load()
results = svcm.from_formula(FORMULA, firms, absorb="firm + year").fit()
print(results.summary(), end="\n\n")
print(results.fixed_effects("firm").round(2))

OUTPUT.mkdir(exist_ok=True)
results.plot().savefig(OUTPUT / "grunfeld_effects.png", dpi=200)
