import os
import shlex
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("NIBBLAS_BUILD", Path(__file__).parent.parent / "build/test"))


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
