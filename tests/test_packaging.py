"""Installed outside the checkout, the package runs the demo."""

import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


def call(*command, **settings):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def install(origin, home):
    """Return the folder of packages."""
    venv.create(home)
    call(
        sys.executable, "-m", "pip", "--python", home / "bin/python", "install", "--no-deps", origin
    )
    [packages] = home.glob("lib/*/site-packages")
    # The dependencies are borrowed; this path brings no editable install with it.
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    assert (packages / "streamclust/py.typed").exists()
    return packages


def test_an_install_from_git_has_the_command_its_templates_and_its_migrations(tmp_path):
    packages = install(f"git+{ROOT.as_uri()}", tmp_path / "venv")
    assert "rollback" in call(tmp_path / "venv/bin/streamclust", "--help").stdout
    assert (packages / "streamclust/report/templates/page.html").exists()
    assert list(packages.glob("streamclust/_migrations/versions/*.py"))


def test_a_wheel_runs_the_demo_and_compiles_once(tmp_path):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    home = tmp_path / "venv"
    packages = install(next(tmp_path.glob("*.whl")), home)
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
    compiled = {path.name.partition(".")[0] for path in tmp_path.glob("cache/streamclust/*")}
    assert "encoding" in compiled
    assert not compiled & {"profit", "merging", "utility"}


def test_an_install_that_can_write_no_cache_leaves_no_folder_behind(tmp_path):
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "streamclust", tmp_path / "streamclust", ignore=caches)
    (tmp_path / "streamclust/__pycache__").touch()
    (tmp_path / "one.py").write_text(
        "from streamclust.util.compiled import lean_kernel\n"
        "@lean_kernel\ndef one() -> int: return 1\n"
    )
    (temporary := tmp_path / "temporary").mkdir()
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    environment |= {"XDG_CACHE_HOME": f"{os.devnull}/cache", "TMPDIR": str(temporary)}
    program = "from one import one; print(one())"
    assert call(sys.executable, "-c", program, env=environment).stdout == "1\n"
    assert not list(temporary.iterdir())
