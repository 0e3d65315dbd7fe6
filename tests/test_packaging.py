"""Installed outside the checkout, the package runs the demo."""

import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def call(*command, **settings):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def wheel(folder):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(_):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.xdist_group("packaging")
@pytest.mark.parametrize("origin", [wheel, git_url])
def test_an_install_runs_the_demo_and_compiles_once(origin, tmp_path):
    home = tmp_path / "venv"
    venv.create(home)
    python = home / "bin/python"
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", origin(tmp_path))
    [packages] = home.glob("lib/*/site-packages")
    # The dependencies are borrowed; this path brings no editable install with it.
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    assert (packages / "streamclust/py.typed").exists()
    # A file in the place of each cache folder stops even root, as a read-only install would.
    for folder in (packages / "streamclust").glob("**/__pycache__"):
        shutil.rmtree(folder)
        folder.touch()

    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    first, second = (
        call(home / "bin/streamclust", "demo", "--dsn", file, env=environment)
        for file in ("a.duckdb", "b.duckdb")
    )
    assert "20,000 rows in 6 clusters" in first.stdout
    assert "Compiling" in first.stderr
    assert "Compiling" not in second.stderr
    compiled = {path.name.partition(".")[0] for path in tmp_path.glob("cache/**/*.nbi")}
    assert "encoding" in compiled
    assert not compiled & {"profit", "merging", "utility"}


def test_an_install_that_can_write_no_cache_leaves_no_folder_behind(tmp_path):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels/__pycache__").touch()
    (tmp_path / "kernels/one.py").write_text(
        "from streamclust.util.compiled import kernel\n@kernel\ndef one(): return 1\n"
    )
    (temporary := tmp_path / "temporary").mkdir()
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    environment |= {"XDG_CACHE_HOME": f"{os.devnull}/cache", "TMPDIR": str(temporary)}
    program = "from kernels.one import one; print(one())"
    assert call(sys.executable, "-c", program, env=environment).stdout == "1\n"
    assert not list(temporary.iterdir())
