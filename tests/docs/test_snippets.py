"""Runs every snippet of the manual, and the example in every --help. The slow ones need --slow."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import textwrap
import venv
from pathlib import Path

import given
import manual
import pytest
from manual import ROOT, Snippet

import nibblas as nb

LAUNCH = [ROOT / "scripts/launch", "2"]


def run(*command):
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-5000:]


def run_sh(snippet, _):
    run("bash", "-euxo", "pipefail", "-c", snippet.code)


def run_python(snippet, _):
    code = "\n" * (snippet.line - 1) + snippet.code
    page = str(ROOT / snippet.page)
    program = given.names(given.PYTHON, snippet) + f"exec(compile({code!r}, {page!r}, 'exec'))"
    if snippet.has("mpi4py"):
        run(*LAUNCH, sys.executable, "-m", "mpi4py", "-c", program)
    else:
        run(sys.executable, "-c", program)


def as_program(snippet, uses_mpi):
    """A snippet without a main() is the body of one, within the scope of the given names."""
    lines = f'#line {snippet.line} "{ROOT / snippet.page}"\n{snippet.code}'
    if snippet.has(r"\bmain\("):
        return lines
    headers = ["cstdlib", "cstring", "iostream", "nibblas/nibblas.h"]
    headers += ["nibblas/dist/dist.h"] * uses_mpi + re.findall(r'#include [<"](.*?)[>"]', lines)
    start, finish = ("MPI_Init(nullptr, nullptr);", "MPI_Finalize();") if uses_mpi else ("", "")
    body = re.sub("#include.*", "", lines)
    return "".join(f"#include <{header}>\n" for header in headers) + (
        f"int main() {{ {start} {{ {given.names(given.CPP, snippet)} {{\n{body}\n}} }} {finish} }}"
    )


def run_compiled(snippet, build):
    uses_mpi = "MPI_" in snippet.code + given.names(given.CPP, snippet)
    source = Path(f"snippet.{snippet.language}")
    source.write_text(snippet.code if snippet.language == "c" else as_program(snippet, uses_mpi))
    compiler = ["mpicxx" if uses_mpi else "c++", "-std=c++20"]
    run(
        *(["cc", "-std=c99"] if snippet.language == "c" else compiler),
        *(f"-I{ROOT / folder}" for folder in ("include", "aclnn/include")),
        source,
        f"-Wl,--as-needed,-rpath,{build / 'lib'}",
        *build.glob("lib/libnibblas*.so"),
    )
    run(*LAUNCH * uses_mpi, "./a.out")


def run_cmake(snippet, build):
    """The snippet ends a project whose program, `app`, is the example."""
    project = Path(f"project-{snippet.line}")
    project.mkdir()
    (project / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 4.4)\nproject(outside CXX)\n"
        f"add_executable(app {ROOT}/examples/matmul.cpp)\n{snippet.code}"
    )
    prefix = project.absolute() / "prefix"
    run("cmake", "--install", build, "--prefix", prefix)
    run("cmake", "-S", project, "-B", project / "build", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", project / "build")
    run(project / "build/app")


RUNNERS = {
    "sh": run_sh,
    "python": run_python,
    "cpp": run_compiled,
    "c": run_compiled,
    "cmake": run_cmake,
    "json": lambda snippet, _: json.loads(snippet.code),
}


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A clone in a home of its own, beside a Python that sees the tests' packages."""
    home = tmp_path_factory.mktemp("home")
    clone = home / "nibblas"
    run("git", "clone", "--quiet", ROOT, clone)
    run("git", "-C", clone, "checkout", "--quiet", "-B", "main")
    (clone / "build").mkdir()
    (clone / "build/venv").symlink_to(sys.prefix)
    venv.create(home / "venv", with_pip=True)
    packages = next(home.glob("venv/lib/*/site-packages"))
    (packages / "tests.pth").write_text(sysconfig.get_path("purelib"))
    return clone


@pytest.fixture
def execute(request, tmp_path, monkeypatch, cli_path):
    def enter_checkout():
        clone = request.getfixturevalue("checkout")
        monkeypatch.chdir(clone)
        monkeypatch.setenv("XDG_CACHE_HOME", os.getenv("XDG_CACHE_HOME", f"{Path.home()}/.cache"))
        monkeypatch.setenv("HOME", str(clone.parent))
        monkeypatch.setenv("PATH", str(clone.parent / "venv/bin"), prepend=":")
        monkeypatch.setenv("CMAKE_CXX_COMPILER_LAUNCHER", "ccache")
        monkeypatch.setenv("MAMBA_ALWAYS_YES", "true")
        for name in (
            "ALLOW_RUN_AS_ROOT",
            "ALLOW_RUN_AS_ROOT_CONFIRM",
            "MCA_rmaps_base_oversubscribe",
        ):
            monkeypatch.setenv(f"OMPI_{name}", "1")

    def execute(snippet):
        monkeypatch.chdir(tempfile.mkdtemp(dir=tmp_path))
        monkeypatch.setenv("PATH", str(cli_path.parent), prepend=":")
        monkeypatch.setenv("PYTHONPATH", str(Path(nb.__file__).parent.parent))
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        if snippet.needs_checkout:
            enter_checkout()
        for pattern, text in given.SUBSTITUTES.items():
            snippet.code = re.sub(pattern, text.format(checkout=Path.cwd()), snippet.code)
        given.make_files(snippet)
        assert snippet.language in RUNNERS, f"mark the block as text, or as one of {list(RUNNERS)}"
        RUNNERS[snippet.language](snippet, cli_path.parent.parent)

    return execute


def case(snippet):
    marks = [pytest.mark.slow] * snippet.is_slow
    if snippet.language == "python" and snippet.has("torch|transformers"):
        marks.append(pytest.mark.torch)
    if snippet.has("(?i)cuda") and not shutil.which("nvidia-smi"):
        marks.append(pytest.mark.skip(reason="it needs a GPU"))
    return pytest.param(snippet, id=str(snippet), marks=marks)


@pytest.mark.parametrize("snippet", [case(snippet) for snippet in manual.snippets()])
def test_snippet(execute, snippet):
    execute(snippet)


@pytest.mark.parametrize("slow", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_each_help_shows_an_example_that_works(execute, cli, command_names, slow):
    for command in ["", *command_names]:
        code = textwrap.dedent(cli(f"{command} --help").partition("\nExample:\n")[2])
        assert code.startswith(f"nibblas {command}")
        example = Snippet(f"{command} --help", 1, "sh", code)
        if example.is_slow == slow:
            execute(example)


@pytest.mark.parametrize(
    ("language", "code", "message"),
    [
        ("sh", "nibblas quantize --no-such-flag\nnibblas info", "required"),
        ("python", "x = 1\n```\ntext\n```python\nnb.no_such_name", 'page.md", line 6'),
        ("cpp", "no_such_function();", "page.md:2"),
        (
            "c",
            "#include <acl/acl.h>\nint main(void) { return aclrtFree(0) != 0; }",
            "assert 1 == 0",
        ),
        ("bash", "true", "mark the block"),
    ],
)
def test_a_wrong_snippet_fails(execute, language, code, message):
    (snippet,) = manual.snippets_of("page.md", f"```{language}\n{code}\n```\n")
    with pytest.raises(AssertionError, match=message):
        execute(snippet)
