import pkgutil
from importlib import import_module

from numba.extending import is_jitted

from streamclust import algorithms, compiled, tuning


def test_the_cache_watches_every_module_that_lends_a_helper_to_another():
    modules = [
        import_module(found.name)
        for package in (algorithms, tuning)
        for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    ]
    lenders = {
        value.__module__.removeprefix("streamclust.").replace(".", "/")
        for module in modules
        for value in vars(module).values()
        if is_jitted(value)
        and value.targetoptions.get("forceinline")
        and value.__module__ != module.__name__
    }
    assert {"algorithms/table"} <= lenders <= set(compiled._SHARED)
