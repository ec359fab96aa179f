"""Install firmon outside the checkout. Its dependencies are borrowed from the environment of the tests."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.commands import line_with, started
from support.programs import program

ROOT = Path(__file__).parents[3]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=100)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def repository(folder):
    """The sources as they are now, committed."""
    for name in ("core", "monitor"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = [
        program("git"),
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "-c",
        "commit.gpgsign=false",
    ]
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "sources"]):
        run(*git, *step, cwd=folder)
    return folder


def install_and_run(folder, requirement):
    venv.create(folder)
    (packages,) = folder.glob("lib/python*/site-packages")
    # A folder named in a .pth file does not have its own .pth files run, so the editable install stays out.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(
        *PIP,
        "--python",
        folder / "bin/python",
        "install",
        "--ignore-installed",
        *OFFLINE,
        requirement,
        cwd=folder,
    )
    with started("demo", "--duration", 60, program=folder / "bin/firmon", cwd=folder) as demo:
        assert "http://127.0.0.1:" in line_with(demo, "Dashboard: ")
        line_with(demo, "paper/section4 quality")
        demo.terminate()
        _, errors = demo.communicate(timeout=30)
        assert demo.returncode == 0, errors
    return packages


def test_the_demo_runs_from_a_wheel_and_from_a_git_url(tmp_path):
    source = repository(tmp_path / "source")
    shipped = {
        file.relative_to(source)
        for name in ("core", "monitor")
        for file in (source / name).rglob("*")
        if file.is_file()
    }
    with ThreadPoolExecutor() as pool:
        from_git = pool.submit(install_and_run, tmp_path / "git", f"git+{source.as_uri()}")
        run(*PIP, "wheel", *OFFLINE, source, cwd=tmp_path)
        from_wheel = install_and_run(tmp_path / "wheel", next(tmp_path.glob("firmon-*.whl")))
    for packages in (from_wheel, from_git.result()):
        assert {entry.name.split("-")[0] for entry in packages.iterdir()} == {"firmon", "borrowed.pth"}
        assert [file for file in shipped if not (packages / "firmon" / file).exists()] == []
