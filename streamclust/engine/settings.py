"""The options in force, and the algorithm that they describe."""

import pkgutil
from dataclasses import fields, replace
from typing import Any

from streamclust.algorithms.base import Algorithm, Parameters
from streamclust.algorithms.core.cursor import DataStats
from streamclust.normalising import normalise
from streamclust.options import (
    ADDRESS,
    ADJUSTABLE,
    ALGORITHMS,
    PARAMETERS,
    Options,
    flag,
    flags,
)
from streamclust.store.jobs import Run
from streamclust.util.budget import Budget
from streamclust.util.errors import UsageError


def options_of(run: Run) -> Options:
    return Options(**normalise(run.options))


def resolve(given: dict[str, Any], latest: Run | None, to_run: bool = True) -> Options:
    """Lay the given options over those that the job remembers from its latest run.

    Unless they are `to_run`, the algorithm may still lack its parameters.
    """
    remembered = options_of(latest) if latest else Options()
    source = given.get("table") or given.get("file")
    bound = remembered.table or remembered.file
    if not source and not bound:
        raise UsageError(f"Job {given['name']!r} has never run to the end. Give --table or --file.")
    if source and bound and source != bound:
        raise UsageError(
            f"Job {remembered.name!r} belongs to {bound}, not to {source}. "
            "Give this source another --name, or drop that job."
        )
    forgotten = set(given.get("forget", ()))
    forgotten |= {"edges"} if "bins" in forgotten else set()
    forgotten |= {"columns", "exclude"} if given.keys() & {"columns", "exclude"} else set()
    options = replace(remembered.without(forgotten), **given)
    if "repulsion" in given and "algorithm" not in given and options.algorithm == "auto":
        options = replace(options, algorithm="clope")

    algorithm = algorithm_class(options)
    unused = PARAMETERS - algorithm.uses
    if refused := {name for name in unused if given.get(name)}:
        origin = (
            ", which the job remembers,"
            if latest and options.algorithm == remembered.algorithm and "algorithm" not in given
            else ""
        )
        raise UsageError(
            f"--algorithm {options.algorithm}{origin} does not use {flags(refused)}. "
            "Leave it out, or choose an --algorithm that does."
        )
    options = options.without(unused)
    if to_run and (missing := algorithm.needs - options.chosen(algorithm.needs)):
        raise UsageError(f"--algorithm {options.algorithm} needs {flags(missing)}. Give it.")
    try:
        options.check_together()
    except UsageError as error:
        kept = options.chosen(options.remembered().keys() - given.keys() - ADDRESS - ADJUSTABLE)
        cure = f" The job remembers {flags(kept)}; --full-refresh with --forget resets an option."
        raise UsageError(f"{error}{cure if kept else ''}") from None
    if latest and not options.full_refresh and (names := differences(options, latest)):
        changes = "; ".join(
            f"{flag(name)} was {_shown(getattr(remembered, name))}, "
            f"now {_shown(getattr(options, name))}"
            for name in names
        )
        raise UsageError(
            f"Job {options.name!r} remembers other options: {changes}. "
            "Add --full-refresh to refit with the new ones, or give another --name."
        )
    return options


def differences(options: Options, run: Run) -> list[str]:
    """The options that would give another result than those of the run."""
    now, then = options.remembered(), options_of(run).remembered()
    if run.plan and list(options.key) == [column["name"] for column in run.plan["key"]]:
        then["key"] = options.key  # the default key, spelled out
    for lists in (now, then):
        lists |= {name: set(lists[name]) for name in ("columns", "exclude", "categorical")}
    return [name for name in now if name not in ADJUSTABLE | ADDRESS and now[name] != then[name]]


def algorithm_class(options: Options) -> type[Algorithm]:
    algorithm: type[Algorithm] = pkgutil.resolve_name(ALGORITHMS[options.algorithm])
    return algorithm


def parameters_of(options: Options, warm: bool = False) -> Parameters:
    shared = {field.name: getattr(options, field.name) for field in fields(Parameters)}
    shared.update(memory=Budget(options.memory).features, freeze=options.freeze and warm)
    return Parameters(**shared)


def make_algorithm(options: Options, stats: DataStats, warm: bool = False) -> Algorithm:
    return algorithm_class(options)(parameters_of(options, warm), stats)


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        value = ",".join(value)
    return "not set" if value in (None, "", {}) else repr(value)
