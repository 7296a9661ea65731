import csv
import io
from collections import Counter
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from svcmstats.reporting import cells
from svcmstats.reporting.tables import Facts, Grid

names = st.text(st.sampled_from("ab :,\"'<>&%_^$\\|*[é収\n\t"), max_size=120)


def letters(text):
    return Counter(c for c in text if c in "abé収")


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(names, min_size=1, max_size=9), names, st.booleans())
def test_text_fits_80_columns_and_loses_nothing(header, stub, fill):
    table = Grid(["", *header], [[stub] + ["1.0"] * len(header)], fill=fill)
    facts = Facts([(stub, header[0])], [(header[0], stub)])
    for block, content in (table, stub + "".join(header)), (facts, stub + header[0]):
        text = block.as_text()
        assert max(map(cells.width, text.split("\n"))) <= 80
        assert letters(text) >= letters(content)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(names)
def test_html_and_csv_read_back(name):
    table, shown = Grid(["", "n"], [[name, "x"]]), cells.printable(name)
    cell = ElementTree.fromstring(table.as_html()).find("tbody/tr/th")
    assert "".join(cell.itertext()) == shown
    assert list(csv.reader(io.StringIO(table.as_csv())))[1] == [shown, "x"]


@given(st.floats())
def test_numbers_are_short_and_keep_two_digits(value):
    cell = cells.number(value)
    assert len(cell) <= 11
    assert float(cell) == pytest.approx(value, rel=0.051, abs=5e-324, nan_ok=True) or (
        abs(value) > 1e308
    )


def test_csv_disarms_formulas_but_not_negative_numbers():
    table = Grid(["", "-x"], [["=1+2", cells.number(-1 / 3)], [" @a", "b"]])
    assert table.as_csv() == f",'-x\n'=1+2,{-1 / 3}\n' @a,b"


def test_markdown_keeps_its_columns():
    assert Grid(["", "n"], [["a|*b*", "1"]]).as_markdown().split("\n") == [
        "|          |   n |",
        "| :------- | --: |",
        r"| a\|\*b\* |   1 |",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a_b&c%", r"a\_b\&c\%"),
        ("[x]<", r"{[}x]\textless{}"),
        ("\\input", r"\textbackslash{}input"),
        ("é β", r"é \ensuremath{\beta}"),
        (cells.number(-1.5e-9), r"$-1.50{\times}10^{-9}$"),
        (cells.number(2, ".1f", "{}**"), r"$2.0$\makebox[0pt][l]{$^{**}$}"),
    ],
)
def test_latex(text, expected):
    assert cells.latex(text) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("np.sqrt(LSTAT)", "sqrt(LSTAT)"),
        ('np.log(Q("my: x"))', "log(my: x)"),
        ("C(g)[T.b]", "g = b"),
        ("g[b]", "g = b"),
        ("bs(x)[0]", "bs(x)[0]"),
        ("g[T.a:b]", "g = a:b"),
        ("C(g, Treatment('c'))[T.RM]", "g = RM"),
        ("RM:I(RM2 ** 2)", "rooms \N{MULTIPLICATION SIGN} RM2 ** 2"),
        ("Q('a\\\\b')", "a\\b"),
        ("ratio: a to b", "ratio: a to b"),
    ],
)
def test_readable_names(name, expected):
    assert cells.readable(name, {"RM": "rooms"}) == expected
