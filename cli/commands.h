#pragma once

#include <memory>

#include "command.h"

namespace nibblas::cli {

std::unique_ptr<Command> make_bench();
std::unique_ptr<Command> make_compare();
std::unique_ptr<Command> make_convert();
std::unique_ptr<Command> make_dequantize();
std::unique_ptr<Command> make_info();
std::unique_ptr<Command> make_inspect();
std::unique_ptr<Command> make_matmul();
std::unique_ptr<Command> make_model();
std::unique_ptr<Command> make_permute();
std::unique_ptr<Command> make_quantize();
std::unique_ptr<Command> make_sample();
std::unique_ptr<Command> make_tune();

}  // namespace nibblas::cli
