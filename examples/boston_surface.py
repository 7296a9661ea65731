"""A surface: where in Boston is a room worth most? Errors are clustered by town."""

from pathlib import Path

import svcmstats as svcm

# With centred regressors, the intercept maps the price in an average tract.
FORMULA = "np.log(CMEDV) ~ vc(1 + center(RM), (LON, LAT)) + center(CRIM)"
LABELS = {"LON": "Longitude", "LAT": "Latitude", "center(RM)": "rooms"}
OUTPUT = Path(__file__).parent / "output"

tracts = svcm.datasets.boston.load()
results = svcm.from_formula(FORMULA, tracts).fit(cluster="TOWN")
print(results.summary(), end="\n\n")

towns = tracts.groupby("TOWN")[["LON", "LAT"]].mean()
chosen = towns.loc[["Boston Back Bay", "Cambridge", "Lexington", "Quincy"]]
table = results.curves("center(RM)", at=chosen).set_index(chosen.index)
print(table.drop(columns="term").round(3))

OUTPUT.mkdir(exist_ok=True)
results.plot(labels=LABELS).savefig(OUTPUT / "boston_surface.png", dpi=200)
