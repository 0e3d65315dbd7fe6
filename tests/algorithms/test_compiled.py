import os
import pkgutil
import shutil
import stat
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numpy.typing import NDArray

import streamclust
from streamclust.api.compiling import all_kernels
from streamclust.util.compiled import Deferred, Kernel, Matrix, Strided, lean_kernel, machine_code
from tests.support import cli, planted

PACKAGE = Path(streamclust.__file__).parent
Floats = NDArray[np.float64]


class Line(NamedTuple):
    rising: bool
    slope: float
    xs: Strided[NDArray[np.uint8 | np.float32]]


@lean_kernel
def plot(line: Line, row: int, table: Matrix[Floats]) -> tuple[int, int]:
    for at in range(len(line.xs)):
        table[row, at] = line.xs[at] * (line.slope if line.rising else -line.slope)
    return table.shape[0], table.shape[1]


@lean_kernel
def first(values: Floats) -> float:
    if not len(values):
        raise ValueError("There are no values.")
    return values[0]


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(machine_code, "folders", lambda: [tmp_path / "cache"])
    return tmp_path / "cache"


def test_a_kernel_gets_each_kind_of_argument_whole(own_cache):
    table = np.zeros((2, 3))
    assert plot(Line(True, 2, np.arange(6, dtype=np.uint8)[::-2]), 0, table) == (2, 3)
    plot(Line(np.False_, 0.5, np.float32([1, 2, 3])), np.int32(1), table)
    assert table.tolist() == [[10, 6, 2], [-0.5, -1, -1.5]]
    assert len(list(plot.interface.declared())) == len(list(own_cache.iterdir())) == 2
    with pytest.raises(TypeError, match="do not match"):
        plot(Line(True, 2.0, 0), 0, table)


def test_a_kernel_that_can_raise_is_refused_since_its_error_would_be_lost(own_cache):
    with pytest.raises(TypeError, match="can raise"):
        first(np.ones(1))


def test_a_damaged_file_is_compiled_again(own_cache):
    line = Line(True, 1.0, np.ones(1, np.uint8))
    Kernel(plot.function)(line, 0, np.zeros((1, 1)))
    [file] = own_cache.iterdir()
    size = file.stat().st_size
    os.truncate(file, size // 2)
    assert Kernel(plot.function)(line, 0, np.zeros((1, 1))) == (1, 1)
    assert file.stat().st_size > size // 2


def test_a_kernel_takes_its_helpers_only_from_folders_that_its_cache_watches():
    lent = 0
    for found in pkgutil.walk_packages(streamclust.__path__, "streamclust."):
        module = import_module(found.name)
        for value in vars(module).values():
            made = value.made if type(value) is Deferred else None
            if hasattr(made, "py_func"):
                home = Path(made.py_func.__code__.co_filename)
                assert home.parent in (Path(module.__file__).parent, *machine_code.SHARED_FOLDERS)
                lent += home != Path(module.__file__)
    assert lent


def test_a_kernel_is_compiled_again_when_a_helper_in_another_file_changes(monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "cache")
    imports = "from streamclust.util.compiled import inlined, lean_kernel\n"
    outer = "from inner import f\n@lean_kernel\ndef g() -> int: return f()\n"
    Path("outer.py").write_text(imports + outer)
    for answer in (1, 22):
        Path("inner.py").write_text(f"{imports}@inlined\ndef f(): return {answer}\n")
        program = "import outer; print(outer.g())"
        assert int(subprocess.check_output([sys.executable, "-c", program])) == answer


def test_compile_finds_every_kernel_in_the_source():
    """That no test calls one with a signature that it leaves out is checked in conftest.py."""
    sources = "".join(file.read_text() for file in PACKAGE.rglob("*.py"))
    uses = sources.count("@lean_kernel") + sources.count("lean_kernel(") - 1  # less its definition
    kernels = list(all_kernels())
    assert len(kernels) == uses
    assert all(list(kernel.interface.declared()) for kernel in kernels)


def test_compile_says_where_it_cannot_write(monkeypatch):
    monkeypatch.setattr(machine_code, "folders", lambda: [Path(os.devnull, "cache")])
    assert "set NUMBA_CACHE_DIR to another folder" in cli("compile").err


@pytest.mark.slow
def test_what_compile_makes_serves_another_machine_and_gives_the_same_result(duck, tmp_path):
    kernels, _, folder = streamclust.compile_kernels()
    assert f"{kernels} kernels, 0 of them new" in cli("compile").out
    assert all(file.stat().st_mode & stat.S_IROTH for file in folder.iterdir())
    # Another place, other file times, no home, the oldest processor, and no compiler.
    image = tmp_path / "image/streamclust"
    shutil.copytree(PACKAGE, image, copy_function=shutil.copyfile)
    shutil.copytree(folder, image / "__pycache__/kernels", dirs_exist_ok=True)
    program = (
        "import sys; sys.modules['numba'] = None\n"
        "import streamclust; from streamclust.util.compiled import machine_code\n"
        "assert 'image' in streamclust.__file__\n"
        "machine_code.own_cpu = lambda: list(machine_code.CPUS)[-1]\n"
        "for name in 'auto', 'clope':\n"
        "    run = streamclust.run(sys.argv[1], table='t', name=f'{name}2', algorithm=name)\n"
        "    print(run.score)"
    )
    table, truth = planted(300, noise=0.2)
    duck.load("t", table.append_column("amount", [np.random.default_rng(0).normal(truth)]))
    here = [duck.run(table="t", name=name, algorithm=name).score for name in ("auto", "clope")]
    environment = {"PYTHONPATH": str(image.parent), "HOME": os.devnull}
    there = subprocess.check_output([sys.executable, "-c", program, duck.dsn], env=environment)
    assert list(map(float, there.split())) == here
    assert all(duck.ids(name) == duck.ids(f"{name}2") for name in ("auto", "clope"))
