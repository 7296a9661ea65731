import runpy
import shutil
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_boston_example_selects_summarises_and_plots(tmp_path, capsys):
    runpy.run_path(shutil.copy(EXAMPLES / "boston.py", tmp_path))
    printed = capsys.readouterr().out
    assert "Varying coefficients" in printed
    assert "vc(1, np.sqrt(LSTAT))" in printed
    assert (tmp_path / "output/boston.png").read_bytes().startswith(b"\x89PNG")
