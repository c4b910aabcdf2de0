"""The linker keeps one copy of each inline function, so none may be compiled for AVX."""

import platform
import re
import subprocess

import pytest


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it looks for x86 instructions")
def test_only_functions_named_for_avx_use_it(cli_path):
    library = cli_path.parent.parent / "lib/libnibblas.so"
    command = ["objdump", "--disassemble", "--demangle", "--no-show-raw-insn", library]
    functions = subprocess.check_output(command, text=True).split("\n\n")
    names = [text.partition("\n")[0] for text in functions if re.search(r"\tv\w+ .*%[xyz]mm", text)]
    assert names
    assert [name for name in names if not re.search("N_AVX|Avx", name)] == []
