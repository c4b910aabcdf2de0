import os
import shlex
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("NIBBLAS_BUILD", Path(__file__).parent.parent / "build/test"))


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(autouse=True, scope="session")
def _private_tuning_store(tmp_path_factory):
    os.environ["NIBBLAS_TUNING_DIR"] = str(tmp_path_factory.mktemp("tuning"))


@pytest.fixture
def cli_path():
    return BUILD / "bin/nibblas"


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a nibblas command line in an empty folder, and returns all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0, **options):
        done = subprocess.run(
            [BUILD / "bin/nibblas", *shlex.split(line)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
            **options,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    return run


@pytest.fixture(scope="session")
def command_names():
    """As `nibblas --help` lists them."""
    printed = subprocess.check_output([BUILD / "bin/nibblas", "--help"], text=True)
    listing = printed.split("Subcommands:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines()]
