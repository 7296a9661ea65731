"""Rebuild the CSV files in svcmstats/datasets from their sources; see README.rst."""

import argparse
import subprocess
from importlib.metadata import distribution
from pathlib import Path

import pandas as pd

TARGET = Path(__file__).resolve().parents[1] / "svcmstats" / "datasets"

# Reads the package's data directly, so that its dependencies need not be installed.
EXPORT_BOSTON = """
folder <- commandArgs(TRUE)[1]
if (is.na(folder)) folder <- find.package("spData")
invisible(lazyLoad(file.path(folder, "data", "Rdata")))
write.csv(boston.c, stdout(), row.names = FALSE)
""".strip().replace("\n", "; ")


def boston(rscript: str, folder: str | None) -> pd.DataFrame:
    command = [rscript, "-e", EXPORT_BOSTON, *([folder] if folder else [])]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        return pd.read_csv(process.stdout).drop(columns="B")


def card() -> pd.DataFrame:
    path = "causaldata/close_college/close_college.dta"
    data = pd.read_stata(distribution("causaldata").locate_file(path))
    return data.astype({"married": "Int64"})


def castle() -> pd.DataFrame:
    data = pd.read_stata(
        distribution("causaldata").locate_file("causaldata/castle/castle.dta")
    )
    first = data.year.where(data.post == 1).groupby(data.sid).transform("min")
    names = {"sid": "state", "year": "year", "homicide": "homicide"}
    table = data[[*names]].rename(columns=names).astype({"state": int})
    return table.assign(unemployment=data.unemployrt, law_year=first.astype("Int64"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript", help="the Rscript program")
    parser.add_argument("--spdata", help="spData's folder, if R cannot find it")
    options = parser.parse_args()
    tables = {
        "boston": boston(options.rscript, options.spdata),
        "card": card(),
        "castle": castle(),
    }
    for name, table in tables.items():
        table.to_csv(TARGET / f"{name}.csv", index=False, lineterminator="\n")


if __name__ == "__main__":
    main()
