"""The README's programs run, and print what it shows."""

import re
import textwrap
from pathlib import Path

import matplotlib as mpl
from matplotlib import pyplot

import svcmstats as svcm

README = (Path(__file__).parents[1] / "README.rst").read_text("utf-8")


def blocks(language):
    found = re.findall(rf"code-block:: {language}\n\n((?:    .*\n|\n)+)", README)
    return [textwrap.dedent(block).strip() for block in found]


def test_programs(tmp_path, monkeypatch, capsys):
    mpl.use("agg")
    monkeypatch.chdir(tmp_path)
    svcm.datasets.card.load().dropna(axis=1).to_csv("wages.csv")
    for program in blocks("python"):
        exec(program, {})
    pyplot.close("all")
    assert blocks("text")[0] in capsys.readouterr().out
    assert r"\toprule" in Path("table.tex").read_text()
    assert Path("curves.pdf").read_bytes().startswith(b"%PDF")
