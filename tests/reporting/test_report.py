import re
from base64 import b64decode
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import pytest

import svcmstats as svcm
from svcmstats.exceptions import OptionError


def test_page_is_complete_self_contained_and_escaped(awkward, tmp_path):
    page = awkward.report(tmp_path / "fit.html", title="</title>é").read_text("utf-8")
    sections = [
        "Model",
        "Constants",
        "Curves",
        "Selection",
        "Moderation",
        "Smoothing",
        "Diagnostics",
    ]
    assert re.findall(r"<h2.*?>(.*)</h2>", page) == sections
    assert "<script" not in page
    assert page.count("</title>") == 1
    assert all(link.startswith("#") for link in re.findall(r'href="(.*?)"', page))
    images = re.findall(r'src="(.*?)"', page)
    assert len(images) == 3
    for image in images:
        drawing = b64decode(image.removeprefix("data:image/svg+xml;base64,"))
        assert ElementTree.fromstring(drawing).tag.endswith("svg")
    assert not plt.get_fignums()


def test_model_without_curves_gives_the_same_file_twice(data, tmp_path):
    res = svcm.from_formula("y ~ x", data).fit()
    first, second = (res.report(tmp_path / name).read_bytes() for name in "ab")
    assert first == second
    assert b"Curves" not in first


def test_failure_leaves_an_older_file_alone(kernel, tmp_path):
    path = tmp_path / "fit.html"
    path.write_text("old")
    with pytest.raises(OptionError, match="alpha"):
        kernel.report(path, alpha=5)
    assert path.read_text() == "old"
