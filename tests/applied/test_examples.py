import runpy
import shutil
from pathlib import Path

import pytest

from svcmstats.exceptions import WeakInstrumentWarning

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("boston_surface", "clustered by TOWN"),
        ("card_logit", "Pseudo R-squared"),
        ("engel_quantiles", "Quantile"),
        ("grunfeld_effects", "clustered by firm"),
        ("phillips_curve", "Newey-West"),
    ],
)
def test_example_summarises_and_plots(tmp_path, capsys, name, text):
    runpy.run_path(shutil.copy(ROOT / f"examples/{name}.py", tmp_path))
    assert text in capsys.readouterr().out
    assert (tmp_path / f"output/{name}.png").read_bytes().startswith(b"\x89PNG")


def test_cards_example_warns_of_its_instrument(tmp_path):
    with pytest.warns(WeakInstrumentWarning, match="exper from 0 to 6"):
        runpy.run_path(shutil.copy(ROOT / "examples/card_instruments.py", tmp_path))
