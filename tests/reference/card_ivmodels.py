"""Make card_ivmodels.csv: Anderson-Rubin sets and tests of zero, by ivmodels 0.10.0."""

from pathlib import Path

import pandas as pd
from ivmodels.tests import anderson_rubin_test, inverse_anderson_rubin_test

HERE = Path(__file__).parent
CONTROLS = ["exper", "black", "smsa", "south"]
# The endogenous terms, and their instruments.
MODELS = [("educ", "nearc4"), ("educ", "odd"), ("educ + exper", "nearc4 + agesq")]

card = pd.read_csv(HERE.parents[1] / "svcmstats/datasets/card.csv").astype(float)
card["agesq"] = (card.educ + card.exper + 6) ** 2
card["odd"] = card.index % 2.0
rows = []
for endogenous, instruments in MODELS:
    needy = endogenous.split(" + ")
    for term in ["educ", *CONTROLS]:
        columns = {
            "Z": instruments.split(" + "),
            "X": [term] if term in needy else [],
            "W": [each for each in needy if each != term],
            "D": [] if term in needy else [term],
            "C": [each for each in CONTROLS if each not in (term, *needy)],
        }
        given = {key: card[names].to_numpy() for key, names in columns.items()}
        given |= {"y": card.lwage.to_numpy(), "critical_values": "f"}
        found = inverse_anderson_rubin_test(**given)
        _, pvalue = anderson_rubin_test(beta=pd.Series([0.0]).to_numpy(), **given)
        limits = [-float("inf"), float("inf")]
        if found.is_bounded():
            limits = sorted(found._boundary().ravel())
        rows.append([endogenous, instruments, term, limits[0], limits[-1], pvalue])
names = ["endogenous", "instruments", "term", "lower", "upper", "pvalue"]
pd.DataFrame(rows, columns=names).to_csv(HERE / "card_ivmodels.csv", index=False)
