"""What the manual's snippets take as given. A snippet that needs more adds a row here."""

import re
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import stand_in_models as models
from manual import ROOT
from stand_in_models import noise

import nibblas as nb

# Names, for every page and then for one.
PYTHON = {
    "": """
import numpy as np
import nibblas as nb
x = np.ones((64, 256), np.float32)
w = nb.quantize(np.ones((512, 256), np.float32), "mxfp4")
""",
    "docs/distributed.md": """
x = np.ones((64, 2880), np.float32)
w = nb.quantize(np.ones((96, 2880), np.float32), "mxfp4")
experts, expert_ids, weights = 4, np.tile([0, 3], (64, 1)), np.ones((64, 2), np.float32)
up = nb.quantize(np.ones((2, 64, 2880), np.float32), "mxfp4")  # each of two ranks holds two
down = nb.quantize(np.ones((2, 96, 32), np.float32), "mxfp4")
""",
}

CPP = {
    "": """
using namespace nibblas;
const auto dense = [](const Dims& shape) {
  const Tensor tensor(DType::float32, shape);
  std::memset(tensor.data, 0, tensor.bytes());
  return tensor;
};
const auto [a, b] = draw_operands({Format::mxfp4, {64, 256}, 1}, {Format::mxfp4, {256, 96}, 0},
                                  SampleData::gaussian, 0);
const Tensor x = dense({4, 64, 256}), y = dense({64, 96}), out = dense({64, 96});
const Tensor bias = dense({96});
Context context;
""",
    "docs/permute.md": """
void* codes = std::calloc(32 * 5760, 2880 / 2);
void* transposed_codes = std::calloc(32 * 5760, 2880 / 2);
""",
    "docs/windows.md": """
dist::Communicator comm(MPI_COMM_WORLD);
const auto prepare = [](dist::Terms& terms) { terms.same("the size", 1); };
const auto body = [](dist::Window&) {};
""",
}

# What cannot run as it is written.
SUBSTITUTES = {
    r"<url>": "file://{checkout}",
    r" \[--[^]]*\]": "",  # the optional flags of a synopsis
    r"jupyter lab .*": "jupyter lab --version",  # a server, which would never end
}


def shell(line):
    return lambda _: subprocess.run(line, shell=True, check=True)


def copy_of(source):
    return lambda path: shutil.copy(ROOT / source, path)


def zeros(size):
    return lambda path: Path(path).write_bytes(bytes(size))


def weights(convert):
    return {"up.weight": convert(noise(96, 256)), "mlp.experts.down": convert(noise(2, 32, 64))}


def mxfp4(values):
    return nb.quantize(values, "mxfp4")


def sample(_):
    shell("nibblas sample --m 256 --n 512 --k 1024")(_)
    shutil.copy("output/golden.bin", "output/output.bin")


def measurements(path):
    """One row, which holds the model's own prediction."""
    sizes = {"m": 512, "n": 512, "k": 512, "step_ka": 1, "step_kb": 1, "depth_a1": 2, "depth_b1": 2}
    predicted = nb.ascend.model("ascend950pr", "mxfp4", base=(128, 128, 128), **sizes).task_us
    row = dict.fromkeys(["cores", "db_l0c", "mx_type_para", "single_m"], "") | sizes
    row |= {"chip": "950", "case": "made up", "dtype": "mxfp4", "trans_a": 0, "trans_b": 0}
    row |= {"base_m": 128, "base_n": 128, "base_k": 128, "task_us": predicted, "notes": "[A]"}
    Path(path).write_text(f"{','.join(row)}\n{','.join(map(str, row.values()))}\n")


# Each is made for the snippets that name it.
FILES = {
    "x.npy": lambda path: np.save(path, noise(2, 8, 256)),
    "x.bin": lambda path: noise(256, 1024).astype(ml_dtypes.bfloat16).tofile(path),
    "x.safetensors": lambda path: nb.save(path, {"x": mxfp4(noise(8, 256))}),
    "w.bin": zeros(4096 * 2880 // 2),
    "codes.bin": zeros(256 * 1024),
    "scales.bin": zeros(256 * 1024 // 32),
    "model.safetensors": lambda path: nb.save(path, weights(np.asarray)),
    "model-mxfp4.safetensors": lambda path: nb.save(path, weights(mxfp4)),
    "shards": lambda path: nb.save(path, weights(np.asarray), shard_bytes=1),
    "input/x1_gm.bin": sample,
    "output/golden.bin": sample,
    "model/": models.llama,
    "SmolLM2-135M": models.llama,
    "HuggingFaceTB/SmolLM2-135M": models.llama,
    "gpt2": lambda path: nb.save(path, {"c_fc.weight": noise(64, 96)}, config={}),
    "gpt-oss-20b": lambda path: models.gpt_oss(path, packed=True),
    "gpt-oss-bf16": lambda path: models.gpt_oss(path, packed=False),
    "program.cpp": copy_of("tests/aclnn/runtime_test.c"),
    "program.py": copy_of("tutorial/src/first_sum.py"),
    "measurements.csv": measurements,
    "build/release": shell("cmake --preset release && cmake --build --preset release"),
    "build/test": shell("cmake --preset test && cmake --build --preset test"),
    "CMAKE_PREFIX_PATH": shell(
        "cmake --preset release && cmake --build --preset release"
        " && cmake --install build/release --prefix ~/.local"
    ),
}


def make_files(snippet):
    for name, make in FILES.items():
        if snippet.has(rf"(?<![\w./-]){re.escape(name)}(?![\w.-])") and not Path(name).exists():
            make(name)


def names(table, snippet):
    return table[""] + table.get(snippet.page, "")
