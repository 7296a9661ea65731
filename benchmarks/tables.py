"""Rewrite the manual's tables from the files in results/.

    python benchmarks/tables.py

A table follows a comment that names it, such as ``.. results: coverage``. The sentences
around it are yours to check.
"""

import re
from functools import partial

import numpy as np
import pandas as pd
from peers import HERE

METHODS = {"local_linear": "Local linear", "spline": "Spline", "mgcv": "mgcv"}
CELL = ["design", "n", "errors"]


def read(name):
    return pd.read_csv(HERE / "results" / f"{name}.csv")


def fixed(values, digits=2):
    return values.map(lambda value: "" if pd.isna(value) else f"{value:.{digits}f}")


def short(values):
    """Give two or three significant digits."""
    return values.map(
        lambda v: (
            "" if pd.isna(v) else f"{v:,.{int(np.clip(1 - np.log10(v) // 1, 0, 3))}f}"
        )
    )


def study(prefix, over_curves="min"):
    """Return the worst curve's figure, or the curves' mean, by cell and method."""
    table = read("inference")
    table["value"] = table.filter(regex=f"^{prefix}").agg(over_curves, axis=1)
    order = pd.MultiIndex.from_frame(table[CELL].drop_duplicates())
    return table.pivot(index=CELL, columns="method", values="value").loc[order]


def by_cell(columns):
    table = pd.DataFrame({name: fixed(values) for name, values in columns.items()})
    return table.rename_axis(["Design", "Rows", "Errors"]).reset_index()


def coverage():
    curves, constants = study("pointwise"), study("constants")
    names = {"spline": "Spline", "local_linear": "LL", "mgcv": "mgcv"}
    columns = {name: curves[key] for key, name in names.items()}
    lesser = constants[["spline", "local_linear"]].min(axis=1)
    return by_cell(columns | {"mgcv, told": curves["mgcv, told"], "Constants": lesser})


def bands():
    whole, width = study("simultaneous"), study("width", "mean")
    peer = width["mgcv, told"].fillna(width.mgcv)
    return by_cell(
        {
            "Whole: Spline": whole.spline,
            "Whole: LL": whole.local_linear,
            "Width: Spline": width.spline / peer,
            "Width: LL": width.local_linear / peer,
        }
    )


def tests():
    table = read("dependence").dropna(subset="wald_intercept")
    names = {
        f"{test}_{curve}": f"{short}: {curve}"
        for test, short in (("wald", "Wald"), ("bootstrap", "Boot."))
        for curve in ("intercept", "slope")
    }
    names["constant"] = "t: z"
    columns = {name: fixed(table[key], 3) for key, name in names.items()}
    return pd.DataFrame({"Design": table.design} | columns)


def efficiency():
    table = read("efficiency")
    told = table[table.estimator == "mgcv, told"].set_index("errors").error
    return pd.DataFrame(
        {
            "Errors": table.errors.mask(table.errors.duplicated(), ".."),
            "Estimator": table.estimator,
            "Squared error": fixed(table.error, 4),
            "Relative": fixed(table.error / table.errors.map(told)),
            "Coverage": fixed(table.coverage),
            "Width": fixed(table.width),
        }
    )


def selection(paper_cells):
    table = read("selection")
    table = table[table.c.notna() == paper_cells]
    keys = ["design", "c" if paper_cells else "errors"]
    rule = table.criterion.map({"robust": "n = ", "bic": "BIC, "})
    table = table.assign(column=rule + table.n.map("{:,}".format))
    order = table.sort_values(
        ["criterion", "n"], ascending=[False, True]
    ).column.unique()
    shares = table.pivot_table("correct", keys, "column", sort=False)[order]
    shown = shares.apply(fixed).reset_index().rename(columns=str.capitalize)
    shown.columns = [*shown.columns[:2], *order]
    if paper_cells:
        strength = shown.pop("C").map(", c = {:g}".format)
        shown["Design"] += strength.where(shown.Design == "A", "")
    return shown


def accuracy():
    table = read("accuracy")
    ratios = ["spline", "Monte Carlo se", "spline, REML", "local linear"]
    columns = {name[0].upper() + name[1:]: fixed(table[name]) for name in ratios}
    return pd.DataFrame({"Design": table.design, "Rows": table.n, **columns})


def milliseconds(table, names):
    return {title: short(1000 * table[name]) for name, title in names.items()}


def speed(nobs):
    table = read("speed_models")
    table = table[(table.n == nobs) | ((table.case == "CPS1988") & (nobs == 10**4))]
    names = {"local_linear": "LL", "spline": "Spline", "bam": "bam", "OLS": "OLS"}
    ratios = {
        f"bam / {names[m]}": fixed(table.bam / table[m], 1) for m in list(names)[:2]
    }
    return pd.DataFrame({"Case": table.case, **milliseconds(table, names), **ratios})


def peers():
    table = read("speed_peers")
    names = {"local_linear": "LL", "spline": "Spline", "theirs": "Peer"}
    ratios = {
        f"Peer / {names[m]}": short(table.theirs / table[m]) for m in list(names)[:2]
    }
    rows = {"Against": table.peer, "Rows": table.n.map("{:,}".format)}
    return pd.DataFrame(rows | milliseconds(table, names) | ratios)


def calls():
    table = read("speed_methods").set_index("call")
    columns = {
        f"{name}, {nobs:,}": short(1000 * own[method])
        for nobs, own in table.groupby("n")
        for method, name in (("local_linear", "LL"), ("spline", "Spline"))
    }
    return pd.DataFrame(columns).rename_axis("Call").reset_index()


def growth():
    table, columns = read("speed_growth"), {}
    for method, name in (("local_linear", "LL"), ("spline", "Spline")):
        columns[name] = short(1000 * table[method])
        columns[f"{name}, 2 threads"] = short(1000 * table[f"{method}, 2 threads"])
        columns[f"{name} memory"] = fixed(table[f"{method} memory"], 1)
    return pd.DataFrame({"Rows": table.n.map("{:,}".format), **columns})


def effects():
    table = read("speed_effects")
    times = milliseconds(table, {"plain": "Plain", "absorbed": "Absorbed"})
    names = {"Model": table.model, "Method": table.method.map(METHODS)}
    return pd.DataFrame(
        names | times | {"Ratio": fixed(table.absorbed / table.plain, 1)}
    )


def parquet():
    table = read("parquet")
    return pd.DataFrame(
        {
            "Method": table.method.map(METHODS),
            "Rows": table.n.map("{:,}".format),
            "Seconds": short(table.seconds),
            "Passes": table.passes,
            "Peak GB": fixed(table["peak GB"], 1),
            "Largest error": fixed(table["largest error"], 4),
        }
    )


def paper(criterion):
    table = read("paper_tables").query("criterion == @criterion")
    names = ["correct", "under", "over", "published_correct"]
    names += ["published_under", "published_over"]
    shares = [fixed(100 * table[name], 0) for name in names]
    shares[0] += (
        " ± " + fixed(100 * table.se, 1) + np.where(table.z.abs() > 2, " †", "")
    )
    model = table.model.where(
        table.model != "A", "A, c = " + table.c.astype(str).str[0]
    )
    titles = [
        "Model",
        "n",
        "Correct",
        "Under",
        "Over",
        "Paper: correct",
        "Under",
        "Over",
    ]
    return pd.concat([model, table.n, *shares], axis=1).set_axis(titles, axis=1)


def applied():
    table = read("applied")
    names = {"intercept": "Intercept", "x": "x", "c": "c", "z": "z"}
    names |= {"simultaneous": "Whole x", "size": "Size"}
    design = table.design.str[0].str.upper() + table.design.str[1:]
    first = {"Design": design, "Rows": table.n, "RMSE": fixed(table.rmse, 3)}
    return pd.DataFrame(first | {title: fixed(table[n]) for n, title in names.items()})


def questions_expressions():
    table = read("questions_expressions")
    table["term"] = "``" + table.term + "``"
    means = table.groupby(["term", "errors"], sort=False).mean(numeric_only=True)
    found = means[["pointwise", "simultaneous", "average"]].groupby("term", sort=False)
    found = found.min().apply(fixed).rename(columns=str.capitalize)
    return found.rename_axis("Expression").reset_index()


def questions_margins():
    by_model = read("questions_margins").groupby("model", sort=False)
    columns = {"Gap": fixed(by_model.gap_in_se.max(), 3)}
    for kind in ("responses", "rows"):
        low, high = (fixed(by_model[f"se_over_{kind}"].agg(f)) for f in ("min", "max"))
        columns[f"New {kind}"] = low + " to " + high
    return pd.DataFrame(columns).rename_axis("Model").reset_index()


def by_errors(name, labels, titles):
    table = read(name)
    first = {label.capitalize(): table[label] for label in ("errors", *labels)}
    first["Samples"] = table.samples
    return pd.DataFrame(first | {v: fixed(table[k]) for k, v in titles.items()})


def questions_selection():
    names = ["varies", "pointwise", "simultaneous", "max_departure"]
    titles = {name: name.replace("_", " ").capitalize() for name in names}
    return by_errors("questions_selection", ["shape", "amplitude"], titles)


def questions_moderation():
    titles = {f"pvalue_{k}": k.capitalize() for k in ("model", "curvature", "controls")}
    return by_errors("questions_moderation", ["truth"], titles | {"pvalue": "Both"})


def instruments():
    table = read("instruments")
    curves = table[["intercept", "x", "c", "flat_intercept", "flat_c"]].min(axis=1)
    found = {
        "Curve": curves,
        "Whole x": table.simultaneous,
        "Constant": table[["z", "flat_x", "flat_z"]].min(axis=1),
        "Average": table.average,
        "Size": table[["size_x", "size_c"]].max(axis=1),
        "Power": table.power,
        "Bounded": table.bounded,
    }
    first = {"Design": table.design, "Instruments": table.instruments, "F": table.F}
    return pd.DataFrame(first | {name: fixed(each) for name, each in found.items()})


TABLES = {
    each.__name__: each
    for each in (
        coverage,
        bands,
        tests,
        efficiency,
        accuracy,
        peers,
        calls,
        effects,
        growth,
        parquet,
        applied,
        instruments,
        questions_expressions,
        questions_margins,
        questions_selection,
        questions_moderation,
    )
}
TABLES |= {f"speed {nobs}": partial(speed, nobs) for nobs in (200, 10**4, 10**6)}
TABLES["selection paper"] = partial(selection, True)
TABLES["selection others"] = partial(selection, False)
for rule in ("bic", "bic_star", "simplified_cv", "modified_cv", "shrinkage"):
    TABLES[f"paper {rule}"] = partial(paper, rule)


def as_rst(table):
    cells = [list(table.columns), *table.astype(str).to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rule = ["=" * width for width in widths]
    lines = [rule, cells[0], rule, *cells[1:], rule]
    return "".join(
        "  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines
    )


def main():
    pattern = re.compile(r"(^\.\. results: (.*)\n\n)(?:.+\n)+", re.MULTILINE)
    for page in (HERE.parent / "docs").glob("*.rst"):
        text = page.read_text("utf-8")
        text = pattern.sub(lambda found: found[1] + as_rst(TABLES[found[2]]()), text)
        page.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
