"""Checking arguments against their annotations, since `force="false"` must not count as true."""

import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from numbers import Integral, Real
from os import PathLike
from types import NoneType, UnionType
from typing import Any, ParamSpec, TypeVar, get_args, get_origin

from streamclust.util.errors import UsageError

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

_WORDS = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "text",
    PathLike: "a path",
    Iterable: "a list",
}


def kinds_of(hint: Any) -> list[Any]:
    """The classes that an annotation allows."""
    return [
        get_origin(kind) or kind
        for kind in (get_args(hint) if isinstance(hint, UnionType) else [hint])
    ]


def check_type(name: str, value: object, hint: Any) -> None:
    kinds = kinds_of(hint)
    allowed = tuple({int: Integral, float: Real}.get(kind, kind) for kind in kinds)
    if Any in kinds or (bool in kinds if isinstance(value, bool) else isinstance(value, allowed)):
        return
    wanted = " or ".join(_WORDS.get(kind, kind.__name__) for kind in kinds if kind is not NoneType)
    # The value itself is not shown: it may be a DSN with its password.
    raise UsageError(f"{name} must be {wanted}, not of type {type(value).__name__}.")


def checked(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """The function, refusing arguments of the wrong type with a `UsageError`."""
    signature = inspect.signature(function)

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            check_type(name, value, signature.parameters[name].annotation)
        return function(*args, **kwargs)

    return call
