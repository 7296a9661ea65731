"""Errors for unknown keywords that list the valid ones."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def lists_keywords(function: F) -> F:
    """Make a function answer an unknown keyword with those that it takes."""
    parameters = inspect.signature(function).parameters
    if any(each.kind == each.VAR_KEYWORD for each in parameters.values()):
        return function
    valid = [name for name in parameters if name != "self"]

    @wraps(function)
    def checked(*args: Any, **keywords: Any) -> Any:
        if unknown := [name for name in keywords if name not in parameters]:
            takes = ", ".join(valid) or "none"
            raise TypeError(
                f"{function.__qualname__}() has no keyword {unknown[0]!r}. It takes "
                f"{takes}."
            )
        return function(*args, **keywords)

    return cast(F, checked)


def methods_list_keywords(cls: F) -> F:
    """Apply `lists_keywords` to a class's constructor and public methods."""
    for name, member in list(vars(cls).items()):
        if inspect.isfunction(member) and (name == "__init__" or name[0] != "_"):
            setattr(cls, name, lists_keywords(member))
    return cls
