"""faults.md names only what exists."""

import re
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
ROWS = re.findall(r"^\| (.*) \| (.*) \|$", (TESTS / "faults.md").read_text(), re.MULTILINE)[1:]


@pytest.fixture(scope="module")
def known_tests():
    def text(pattern):
        return "".join(path.read_text() for path in TESTS.rglob(pattern))

    cases = re.findall(r"^TEST(?:_[FP])?\((\w+),\s+(\w+)\)", text("*.cpp"), re.MULTILINE)
    return {*map(".".join, cases), *re.findall(r"^def (test_\w+)", text("*.py"), re.MULTILINE)}


def test_each_fault_has_a_test_or_a_reason(known_tests):
    assert len(ROWS) >= 25
    for fault, remedy in ROWS:
        names = set(re.findall("`(.*?)`", remedy))
        assert names & known_tests or remedy.startswith("No test, because"), fault
        assert not {name for name in names - known_tests if not (TESTS.parent / name).is_file()}
