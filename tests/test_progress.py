import io
import sys
import time

import pytest
from tqdm import tqdm

import svcmstats as svcm
from svcmstats.core import progress
from tests.samples import FORMULA, sample

WORK = {
    "Fitting": lambda model: model.fit("spline"),
    "Summarising": lambda model: model.fit().summary(),
    "Bootstrap": lambda model: model.fit().test_curves(method="bootstrap"),
    "Cross-validating": lambda model: model.select("simplified_cv"),
}


@pytest.mark.parametrize("name", WORK)
def test_a_log_gets_no_bar(name, capsys, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0.0)
    WORK[name](svcm.from_formula(FORMULA, sample(100)))
    assert capsys.readouterr() == ("", "")


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setattr(progress, "is_watched", lambda: True)


def test_terminals_and_notebooks_are_watched(monkeypatch):
    notebook = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})
    console = type("Console", (io.StringIO,), {"isatty": lambda self: True})
    for stream, watched in (notebook(), True), (console(), True), (None, False):
        monkeypatch.setattr(sys, "stderr", stream)
        assert progress.is_watched() == watched


def test_known_parts_show_as_a_fraction(terminal, capsys, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0.0)
    with progress.working("Plotting"):
        assert list(progress.counted("abcd")) == list("abcd")
    assert "1/4" in capsys.readouterr().err


@pytest.mark.parametrize("name", WORK)
def test_only_slow_work_shows_a_bar(name, terminal, capsys, monkeypatch):
    model = svcm.from_formula(FORMULA, sample(100))
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 60.0)  # on any machine
    WORK[name](model)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0.0)
    WORK[name](svcm.from_formula(FORMULA, sample(100)))
    shown = capsys.readouterr()
    assert name in shown.err
    assert not shown.out


def test_a_bar_waits_and_then_clears_its_line(terminal, capsys, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0.3)
    with progress.progress(4, "Working") as bar:
        bar.update()
        assert not capsys.readouterr().err
        time.sleep(0.35)
        bar.update()
        assert "2/4" in capsys.readouterr().err
    cleared = capsys.readouterr().err
    assert cleared.endswith("\r")
    assert not cleared.strip()


def test_a_pass_over_partitions_shows_one_bar_that_counts_them(
    terminal, capsys, monkeypatch
):
    dd = pytest.importorskip("dask.dataframe")
    model = svcm.from_formula(FORMULA, dd.from_pandas(sample(300), npartitions=3))
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0.0)
    counts, close = [], tqdm.close

    def closing(bar):
        if bar.desc == "Reading partitions" and not bar.disable:
            counts.append((bar.n, bar.total))
        close(bar)

    monkeypatch.setattr(tqdm, "close", closing)
    model.fit()
    assert set(counts) == {(3, 3)}
    assert "\n" not in capsys.readouterr().err  # a second bar takes a new line
