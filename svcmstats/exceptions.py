"""The errors and warnings that svcmstats raises."""

import warnings
from inspect import currentframe


class SVCMError(ValueError):
    """The data, formula or options cannot be used as given."""


class FormulaError(SVCMError):
    """The formula cannot be read."""


class DataError(SVCMError):
    """A column holds values that the model cannot use."""


class IdentificationError(SVCMError):
    """The data cannot tell some of the model's terms apart."""


class SeparationError(IdentificationError):
    """A term predicts some responses perfectly, so its estimate is infinite."""


class OptionError(SVCMError):
    """An option is unknown, out of range, or does not apply to the model."""


class StorageError(SVCMError):
    """A fit cannot be saved, or a file cannot be loaded."""


class SVCMWarning(UserWarning):
    """Base class of the package's warnings."""


class ExtrapolationWarning(SVCMWarning):
    """An index value lies outside the range that was fitted."""


class SparseDataWarning(SVCMWarning):
    """The data say little or nothing about a curve over part of its index."""


class WeakInstrumentWarning(SVCMWarning):
    """The instruments barely move an endogenous regressor, over part of the index."""


class ErrorModelWarning(SVCMWarning):
    """The data contradict what is assumed of the errors, or cannot support a test."""


class ConvergenceWarning(SVCMWarning):
    """An iteration stopped before it converged."""


class StorageWarning(SVCMWarning):
    """A loaded fit's estimates differ from those that were saved."""


def warn(message: str, category: type[SVCMWarning]) -> None:
    """Issue a warning that points at the first caller outside the package."""
    frame, level = currentframe(), 1
    inner = "svcmstats.", "contextlib", "functools"  # and its decorators
    while frame and frame.f_globals.get("__name__", "").startswith(inner):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def check_choice(name: str, value: object, valid: tuple[str, ...]) -> str:
    """Return the valid spelling of an option's value, whatever its letter case."""
    for choice in valid:
        if isinstance(value, str) and value.lower() == choice.lower():
            return choice
    listed = ", ".join(map(repr, valid))
    raise OptionError(f"{name}={value!r} is not valid. Choose one of {listed}.")
