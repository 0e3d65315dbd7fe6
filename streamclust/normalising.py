"""Options as people write them, on the command line or in Python, brought into one form."""

import codecs
import csv
import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import fields
from numbers import Number
from typing import Any

from streamclust.options import ADDRESS, FOR_ONE_RUN, Options
from streamclust.util.errors import UsageError, suggestion


def normalise(given: Mapping[str, Any]) -> dict[str, Any]:
    """Bring options as people write them into the form of `Options`. None means not given."""
    result = {name: _native(value) for name, value in given.items() if value is not None}
    known = [option.name for option in fields(Options)]
    for name in result.keys() - known:
        raise UsageError(f"There is no option {name!r}. {suggestion(name, known)}")
    for name in result.keys() & {"key", "columns", "exclude", "categorical", "forget"}:
        result[name] = names_in(result[name])
    if "items" in result:
        result["items"] = str(result["items"])
    if "forget" in result:
        result["forget"] = tuple(_forgettable(name, known) for name in result["forget"])
    if "file" in result:
        result["file"] = os.path.abspath(result["file"])  # noqa: PTH100 (keeps a symlink's name)
    if "encoding" in result:
        result["encoding"] = _codec(result["encoding"])
    if isinstance(result.get("memory"), str):
        result["memory"] = _bytes(result["memory"])
    if not isinstance(result.get("bins", 0), int):
        result.update(_bins(result.pop("bins")))
    if "edges" in result:
        result["edges"] = {
            str(name): _edges(name, edges) for name, edges in result["edges"].items()
        }
    Options(**result)
    return result


def names_in(value: str | Iterable[str]) -> tuple[str, ...]:
    """Split a comma-separated list. A name that holds a comma goes in double quotes."""
    if not isinstance(value, str):  # a frame's columns may be numbered
        return tuple(map(str, value if isinstance(value, Iterable) else [value]))
    try:
        return tuple(filter(None, next(csv.reader([value]), [])))
    except csv.Error:  # a bare line break, which a column's name may hold
        return tuple(value.split(","))


def _native(value: Any) -> Any:
    """NumPy's numbers as Python's own."""
    return value.item() if isinstance(value, Number) and hasattr(value, "item") else value


def _forgettable(typed: str, known: list[str]) -> str:
    name = typed.strip(" -").replace("-", "_")
    name = {"k": "clusters", "r": "repulsion", "no_header": "header"}.get(name, name)
    choices = [option for option in known if option not in FOR_ONE_RUN | ADDRESS]
    if name not in choices:
        raise UsageError(f"--forget knows no option {typed!r}. {suggestion(name, choices)}")
    return name


def _codec(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise UsageError(f"--encoding {name!r} is unknown. Try utf-8, cp1252 or utf-16.") from None


def _bytes(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt])(i?)b?", text.strip().lower())
    if not match:
        raise UsageError(f"--memory {text!r} is not a size. Write it like 512MB or 2GB.")
    number, prefix, binary = match.groups()
    return int(float(number) * (1024 if binary else 1000) ** ("kmgt".index(prefix) + 1))


def _bins(value: str | Iterable[str] | Mapping[str, Iterable[float]]) -> dict[str, Any]:
    """`8` is a count; `age=18,30,50` gives a column's edges."""
    if isinstance(value, Mapping):
        return {"edges": value}
    result: dict[str, Any] = {}
    for text in [value] if isinstance(value, str | float) else value:
        column, _, numbers = str(text).rpartition("=")
        if column:
            result.setdefault("edges", {})[column] = numbers.split(",")
        elif numbers.isdecimal() and "bins" not in result:
            result["bins"] = int(numbers)
        else:
            raise UsageError(f"--bins {text!r} is neither the one count nor like age=18,30,50.")
    return result


def _edges(column: str, values: Iterable[Any]) -> tuple[float, ...]:
    try:
        edges = tuple(map(float, values))
    except (TypeError, ValueError):
        edges = ()
    if not edges or list(edges) != sorted(set(edges)) or not all(map(math.isfinite, edges)):
        raise UsageError(f"--bins for {column!r} must be rising numbers, like {column}=18,30,50.")
    return edges
