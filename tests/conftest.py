import os
import shlex
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("NIBBLAS_BUILD", Path(__file__).parent.parent / "build/test"))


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
