import time

import pytest

import svcmstats as svcm
from svcmstats import progress
from tests.samples import FORMULA, sample

WORK = {
    "Fitting": lambda model: model.fit("spline"),
    "Summarising": lambda model: model.fit().summary(),
    "Bootstrap": lambda model: model.fit().test_curves(method="bootstrap"),
    "Cross-validating": lambda model: model.select("simplified_cv"),
}


@pytest.mark.parametrize("name", WORK)
def test_only_slow_work_shows_a_bar(name, capsys, monkeypatch):
    model = svcm.from_formula(FORMULA, sample(100))
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 60.0)  # on any machine
    WORK[name](model)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0.0)
    WORK[name](model)
    shown = capsys.readouterr()
    assert name in shown.err
    assert not shown.out


def test_a_bar_waits_and_then_clears_its_line(capsys, monkeypatch):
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
