import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from svcmstats.design import FormulaSource, caller_namespace
from svcmstats.exceptions import FormulaError, SVCMError


@pytest.mark.parametrize(
    "right",
    [
        "x + z",
        "x + g + z:h + C(k)",
        "0 + g + h",
        "g*h*x",
        "g:h + x:g",
        "x/g - 1",
        "(x + z + g)**2",
        "C(g, Sum) + C(k, Poly) + C(h, Treatment('q'))",
        "C(g, levels=['c', 'a', 'b']) + C(k // 2)",
        "C(g, [[1], [2], [4]])",
        "bs(x, df=4):h + cr(z, df=3, constraints='center')",
        "te(cr(x, df=3), cc(z, df=3)) - 1",
        "center(x) + standardize(z, ddof=1) + center(center(v) ** 2)",
        "scale(x, center=False) + scale(z, rescale=False)",
        "I(x > 0) + I(g == 'a') + I((z > 0) | (v > 0)) + np.log(w) + Q('k')",
        "np.column_stack([x, z]) + abs(v) + g.str.upper()",
    ],
)
def test_constant_columns_are_patsys(data, right):
    source = FormulaSource(f"y ~ {right}", data)
    expected = patsy.dmatrix(right, data)
    assert list(source.design.constants) == expected.design_info.column_names
    assert_allclose(source.design.z.T, expected, atol=1e-12)
    assert source.design.x.shape == source.design.u.shape == (0, 200)
    assert_allclose(source.encode(data[5:8]).z.T, expected[5:8], atol=1e-12)


@pytest.mark.parametrize(
    ("right", "plain", "labels"),
    [
        ("vc(x, u) + z", "x + z", ["vc(x, u)"]),
        ("x + vc(x, u) - 1", "x - 1", ["vc(x, u)"]),
        ("0 + vc(1, u)", "1", ["vc(1, u)"]),
        ("vc(1 + x + z,u)", "x + z", ["vc(1, u)", "vc(x, u)", "vc(z, u)"]),
        ("vc(C(g), u)", "C(g)", ["vc(C(g)[T.b], u)", "vc(C(g)[T.c], u)"]),
        ("vc(h, u) - 1", "h - 1", ["vc(h[p], u)", "vc(h[q], u)"]),
        ("vc(x:z, u) + z:x", "x:z", ["vc(x:z, u)"]),
        ("vc(x, u) + x:h", "x + x:h", ["vc(x, u)"]),
        ("vc(np.log(w),\n np.sqrt(u))", "np.log(w)", ["vc(np.log(w), np.sqrt(u))"]),
        ('vc(Q("x"), I(u/2))', 'Q("x")', ['vc(Q("x"), I(u / 2))']),
    ],
)
def test_vc_divides_patsys_columns(data, right, plain, labels):
    design = FormulaSource(f"y ~ {right}", data).design
    expected = patsy.dmatrix(plain, data, return_type="dataframe")
    varying = [curve.regressor for curve in design.curves]
    assert [curve.label for curve in design.curves] == labels
    assert_allclose(design.x.T, expected[varying])
    assert list(design.constants) == list(expected.drop(columns=varying))
    assert_allclose(design.z.T, expected.drop(columns=varying))


def test_the_later_curve_of_a_regressor_is_centred(data):
    design = FormulaSource("y ~ vc(1 + x, u) + vc(1 + z + x, w)", data).design
    assert [curve.centred for curve in design.curves] == [0, 0, 1, 0, 1]
    assert [curve.index for curve in design.curves] == [0, 0, 1, 1, 1]
    assert_allclose(design.u[1], (data.w - data.w.min()) / np.ptp(data.w))


def test_categories_keep_their_order(data):
    data["g"] = pd.Categorical(data.g, list("cab"))
    design = FormulaSource("y ~ g + x:C(g)", data).design
    expected = patsy.dmatrix("g + x:C(g)", data)
    assert list(design.constants) == expected.design_info.column_names
    assert_allclose(design.z.T, expected)


def test_awkward_names(data):
    names = {"x": "a, b) | ^é", "z": "C", "v": "lambda", "w": "µ"}
    formula = 'y ~ vc(Q("a, b) | ^é"), u) + C + C(g) + lambda + I(2 * µ)'
    design = FormulaSource(formula, data.rename(columns=names)).design
    assert_allclose(design.x[0], data.x)
    assert_allclose(design.z[3:].T, np.c_[data.z, data.v, 2 * data.w])


def test_callers_variables_are_captured(data):
    def public(formula):
        return FormulaSource(formula, data, namespace=caller_namespace())

    scale, powers, extra = 3, [2], data.v.sample(frac=1, random_state=0)
    source = public("y ~ I(scale * scale(x)) + I(z ** powers[0]) + extra - 1")
    powers[0] = 5
    expected = np.c_[scale * (data.x - data.x.mean()) / data.x.std(ddof=0), data.z**2]
    assert_allclose(source.design.z.T, np.c_[expected, extra.sort_index()])
    assert_allclose(source.encode(data.assign(extra=0)).z[:2].T, expected)


@pytest.mark.parametrize(
    ("formula", "marked", "advice"),
    [
        ("y ~ vc(x)", "vc(x)", "vc(x, u)"),
        ("y ~ vc()", "vc()", "vc(x, u)"),
        ("y ~ vc(x, u, w)", "vc(x, u, w)", "vc(x, u) + vc(x, w)"),
        ("y ~ vc(x, by=w)", "vc(x, by=w)", "vc(x, w)"),
        ("y ~ vc(x,u/12)", "u/12", "vc(x, I(u/12))"),
        ("y ~ vc(0, u)", "0", "vc(1 + x, u)"),
        ("y ~ vc(x, u)*g", "vc(x, u)", "vc(x:g, u)"),
        ("y ~ I(2*vc(x, u))", "I(2*vc(x, u))", "term of its own"),
        ("y ~ vc(vc(x, u), w)", "vc(x, u)", "term of its own"),
        ("y ~ vc(x, u)[0]", "vc(x, u)[0]", "Nothing may follow"),
        ("y ~ x | g", "x | g", "absorb="),
        ("y ~ vc(x, u) | g", "vc(x, u) | g", "absorb="),
        ("y ~ x + (1 | g)", "(1 | g)", "absorb="),
        ("y ~ x, z", "x, z", "Join terms with +"),
        ("y ~ I(x^2)", "I(x^2)", "x ** 2"),
        ("y ~ z + vc(v + X, u)", "X", "Did you mean 'x'"),
        ("y ~ vc(x, np.log(U))", "np.log(U)", "Did you mean 'u'"),
        ("y ~ vc(x, id)", "id", "not a column"),
        ("y ~ log(w)", "log(w)", "np.log"),
        ("y ~ s(u, by=x)", "s(u, by=x)", "vc(x, u)"),
        ("y ~ my x", "my x", 'Q("my x")'),
        ("y ~ vc(x + 2, u)", "2", "cannot be read"),
        ("y ~ vc(x, u", "vc(x, u", "unclosed"),
        ("y + z ~ x", "y + z ~", "one response"),
        ("vc(x, u)", "vc(x, u)", "one response"),
        ("y ~ 0", "y ~ 0", "no terms"),
        ("y ~ C(g, Treatment('d'))", "C(g, Treatment('d'))", "'d'"),
    ],
)
def test_errors_point_at_the_place(data, formula, marked, advice):
    with pytest.raises(FormulaError) as caught:
        FormulaSource(formula, data)
    *message, text, carets = str(caught.value).splitlines()
    assert advice in " ".join(message)
    assert text[carets.index("^") : len(carets)] == marked


def test_wrong_arguments(data):
    with pytest.raises(TypeError, match="formula comes first"):
        FormulaSource(data, "y ~ x")
    with pytest.raises(TypeError, match="DataFrame or a dict"):
        FormulaSource("y ~ x", data.to_numpy())
    with pytest.raises(SVCMError, match="'drop', 'raise'"):
        FormulaSource("y ~ x", data, missing="none")
    with pytest.raises(SVCMError, match="Several columns are named 'x'"):
        FormulaSource("y ~ x", pd.concat([data, data.x], axis=1))


atoms = st.sampled_from([*"xzugk10", "C(k)", "np.log(x)", "center(g)", "bs(u, 4)", ""])
pieces = st.recursive(
    atoms,
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            ["vc({}, {})", "vc({}, u) + {}", "({}){}", "I({}) + C({})", "{}({}"]
            + [f"{{}} {operator} {{}}" for operator in "+-*:/~,'"]
        ),
        inner,
        inner,
    ),
    max_leaves=5,
)


@settings(
    max_examples=300,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(right=pieces)
def test_any_formula_builds_or_raises_our_own_error(data, right):
    try:
        design = FormulaSource(f"y ~ {right}", data).design
    except SVCMError:
        return
    free = [not curve.centred for curve in design.curves]
    columns = np.vstack([design.z, design.x[free]])
    assert np.linalg.matrix_rank(columns) == len(columns)
