"""Which feature of the response a model describes: its mean, or a quantile."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

from svcmstats.exceptions import OptionError, check_choice

SHORT_NAMES = {
    "logit": ("Binomial", "Logit"),
    "probit": ("Binomial", "Probit"),
    "poisson": ("Poisson", "Log"),
    "gamma": ("Gamma", "Log"),
}
# The argument that some of statsmodels' families and links take.
_PARAMETERS = {"NegativeBinomial": "alpha", "Tweedie": "var_power", "Power": "power"}


@dataclass(frozen=True)
class Outcome:
    """The ``family`` and ``quantile`` of a model, as plain data.

    Attributes
    ----------
    family, link : str or None
        The names of statsmodels' classes; None for least squares.
    family_parameter, link_parameter : float or None
        The ``alpha``, ``var_power`` or ``power`` of those that take one.
    """

    family: str | None = None
    link: str | None = None
    family_parameter: float | None = None
    link_parameter: float | None = None
    quantile: float | None = None

    @classmethod
    def read(cls, family: Any, quantile: Any) -> Outcome:
        """Check the two keywords."""
        if quantile is not None:
            if not (isinstance(quantile, Real) and 0 < float(quantile) < 1):
                raise OptionError(
                    f"quantile={quantile!r} is not valid. Give one number between 0 "
                    "and 1, such as 0.5 for the median; plot_quantiles draws several."
                )
            quantile = float(quantile)
        if family is None:
            return cls(quantile=quantile)
        if isinstance(family, str):
            short = check_choice("family", family, tuple(SHORT_NAMES))
            return cls(*SHORT_NAMES[short], quantile=quantile)
        from statsmodels.genmod import families

        if isinstance(family, type) and issubclass(family, families.Family):
            family = family()
        name, parameter = _describe(family, families.family)
        link, link_parameter = _describe(family.link, families.links)
        if (name, link, quantile) == ("Gaussian", "Identity", None):
            return cls()
        return cls(name, link, parameter, link_parameter, quantile)

    @property
    def is_linear(self) -> bool:
        """Whether the model is fitted by least squares."""
        return self.family is None and self.quantile is None

    @property
    def is_multiplicative(self) -> bool:
        """Whether this is the Poisson model in which fixed effects scale the mean."""
        return (self.family, self.link) == ("Poisson", "Log")

    @cached_property
    def distribution(self) -> Any:
        """The statsmodels family."""
        from statsmodels.genmod import families

        def make(module: Any, name: Any, parameter: float | None, **more: Any) -> Any:
            given = {} if parameter is None else {_PARAMETERS[name]: parameter}
            return getattr(module, name)(**given, **more)

        link = make(families.links, self.link, self.link_parameter)
        return make(
            families, self.family, self.family_parameter, link=link, check_link=False
        )


def _describe(given: Any, module: Any) -> tuple[str, float | None]:
    """Return the name and the parameter of one of a statsmodels module's classes."""
    kind = type(given)
    if kind.__module__ != module.__name__ or kind.__name__ in ("Family", "CDFLink"):
        raise OptionError(
            "family must be one of statsmodels' own families and links, such as "
            f"sm.families.Binomial(), or one of {', '.join(map(repr, SHORT_NAMES))}; "
            f"it cannot use a {kind.__name__}."
        )
    # Links spelt in lower case are deprecated subclasses of the proper ones.
    name = next(each.__name__ for each in kind.__mro__ if each.__name__[0].isupper())
    return name, float(
        getattr(given, _PARAMETERS[name])
    ) if name in _PARAMETERS else None
