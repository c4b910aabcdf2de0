import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

import nibblas as nb

HERE = Path(__file__).parent


def run(*command):
    environment = {**os.environ, "PYTHONPATH": str(Path(nb.__file__).parent.parent)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(not importlib.util.find_spec("nibblas._dist"), reason="built without MPI")
def test_on_three_ranks():
    # `-m mpi4py` ends every rank if one fails.
    program = [sys.executable, "-W", "error", "-m", "mpi4py", HERE / "python_ranks.py"]
    assert run(HERE.parent.parent / "scripts/launch", "3", *program).count("passed") == 3


def test_mpi_is_loaded_only_for_dist():
    program = """
import sys, nibblas
print('libmpi' in open('/proc/self/maps').read())
sys.modules['nibblas._dist'] = None
try:
    nibblas.dist
except ImportError as error:
    print(error)
"""
    assert run(sys.executable, "-c", program).startswith("False\nnibblas.dist needs MPI")
