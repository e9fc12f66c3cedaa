"""qfraud as others install it: in a new environment, outside the checkout.

Its dependencies are borrowed from this one, since they take gigabytes.
"""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.as_user

ROOT = Path(__file__).parents[2]
PACKAGES = ("qfraud", "qfraud_server", "qfraud_client", "qfraud_lab", "qfraud_cli")
# Without this, root may write anywhere.
OBEY_MODES = ("setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override") * (
    not os.getuid()
)


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-3000:]
    return done.stdout


def pip(*arguments):
    call(sys.executable, "-m", "pip", *arguments, "--no-deps", "--no-build-isolation")


def installed(source, home):
    """Returns the folder of packages."""
    venv.create(home, symlinks=True)
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip("--python", home / "bin" / "python", "install", "--ignore-installed", source)
    return packages


def files_in(packages):
    found = (path for name in PACKAGES for path in (packages / name).rglob("*"))
    return {p.relative_to(packages) for p in found if p.is_file() and p.suffix != ".pyc"}


@pytest.fixture(scope="module")
def root():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
        call("chmod", "-R", "u+w", folder)


@pytest.fixture(scope="module")
def from_the_wheel(root):
    pip("wheel", "--wheel-dir", root, ROOT)
    return installed(*root.glob("*.whl"), root / "wheel")


def test_the_demo_runs_from_a_wheel_with_no_place_to_write_but_its_output(root, from_the_wheel):
    (out := root / "out").mkdir()
    call("chmod", "-R", "a-w", root / "wheel")
    command = root / "wheel" / "bin" / "qfraud", "demo", "--rounds", "5", "--json", "--out", "run"
    summary = json.loads(call(*OBEY_MODES, *command, cwd=out, env={"HOME": str(root / "wheel")}))
    assert summary["average_precision"] > 0.5
    assert (out / "run" / "report.html").stat().st_size > 10**6
    assert not list(from_the_wheel.rglob("*.nbi"))


def test_the_wheel_and_a_git_url_give_every_file_of_the_source(root, from_the_wheel):
    tracked = call("git", "ls-files", "shared", "server", "client", "lab", "cli", cwd=ROOT)
    expected = {Path(*Path(line).parts[1:]) for line in tracked.splitlines()}
    assert {Path(name, "py.typed") for name in PACKAGES} < expected <= files_in(from_the_wheel)
    assert files_in(installed(f"git+{ROOT.as_uri()}", root / "git")) == expected
    assert "qfraud" in call(root / "git" / "bin" / "qfraud", "--version", cwd=root, env={})
