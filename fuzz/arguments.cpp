// Shapes, axes, tilings and the Ascend model's parameters as people type them, and what is worked
// out from them before any memory is touched.

#include <format>

#include "cli/location.h"
#include "cli/values.h"
#include "nibblas/ascend.h"
#include "nibblas/ascend_model.h"
#include "nibblas/layouts.h"
#include "nibblas/permute.h"
#include "nibblas/stored.h"
#include "products.h"

namespace nibblas::fuzz {
namespace {

/// Nothing is allocated for it, so any extent may be huge.
Dims typed_shape(Choices& choices) {
  Dims shape = choices.usually_shape(choices.shape(1, 6));
  while (choices.flip()) shape[choices.between(0, shape.size() - 1)] = choices.wild_integer();
  const char* separator = choices.among({"x", ",", " x "});
  return cli::parse_shape(choices.spoiled(joined(shape, separator)));
}

void try_sizes(Choices& choices) {
  const Dims shape = typed_shape(choices);
  const BlockSpec spec = choices.block_spec(shape);
  const DType dtype = parse_dtype(choices.spoiled(std::string(name(choices.up_to(DType::hif8)))));
  accepts([&] { require(contiguous_bytes(dtype, shape) >= 0, "no size is negative"); });
  accepts([&] { require(stored_bytes(spec) >= 0, "no size is negative"); });
  accepts([&] { BlockView(spec, nullptr, nullptr); });
  accepts([&] { nz_shape(dtype, shape, choices.usually(0)); });
  accepts([&] { gguf_shape(spec.format, shape); });
  accepts([&] { shape_from_gguf(spec.format, shape); });
  accepts(
      [&] { matmul_shape(shape, typed_shape(choices), choices.up_to(Activation::swiglu_oai)); });
  if (shape.size() == 3) check_tiling(default_tiling(shape[0], shape[1], shape[2]));
}

void try_permute(Choices& choices) {
  const Dims shape = typed_shape(choices);
  Dims order;
  for (int axis = 0; axis < shape.size(); ++axis) {
    order.push_back(choices.usually(axis));
    std::swap(order.back(), order[choices.between(0, axis)]);
  }
  const Dims axes = cli::parse_axes(choices.spoiled(joined(order, ",")));
  const DType dtype = choices.up_to(DType::complex128);
  accepts([&] { PermutePlan(dtype, shape, axes).explain(); });
  const char* chip = choices.among({"ascend950pr", "ascend960pr", "ascend910b1"});
  to_string(ascend::predict_permute(ascend::find_chip(chip), dtype, shape, axes));
}

void try_tiling(Choices& choices) {
  const Tiling tiling = parse_tiling(tiling_text(choices));
  require(parse_tiling(to_string(tiling)) == tiling, "a tiling reads back as it is printed");
  TuningTable none;
  multiply_with(tiling, none);
}

void try_words(Choices& choices) {
  const auto word = [&](const char* text) { return choices.spoiled(choices.usually_text(text)); };
  accepts([&] { cli::parse_counts(word("3, 0,12")); });
  accepts([&] { cli::parse_number(word("1.5e-3")); });
  accepts([&] { cli::parse_location(word("model.safetensors:up.weight")); });
  const OperandKind kind = parse_operand_kind(word("nvfp4:column:swizzled"));
  require(parse_operand_kind(to_string(kind)) == kind, "an operand reads back as it is printed");
}

std::string parameter_value(const ascend::Parameter& parameter, Choices& choices) {
  const auto size = [&] { return choices.usually(int64_t{1} << choices.between(0, 9)); };
  if (parameter.placeholder.empty()) return "1";
  if (parameter.placeholder == "MxN" || parameter.placeholder == "WxD") {
    return std::format("{}x{}", size(), size());
  }
  if (parameter.placeholder == "MxNxK") return std::format("{}x{}x{}", size(), size(), size());
  if (choices.flip()) return std::to_string(size());
  return choices.among({"0x01010404", "ascend910b1", "ascend950dt", "mxfp8", "int4", "int8", "bf16",
                        "fp32", "norm", "dynamic", "direct"});
}

void try_model(Choices& choices) {
  static const std::vector<ascend::Parameter> parameters = ascend::parameters();
  ascend::Kernel kernel;
  for (const auto& [name, value] : {std::pair("m", "256"),
                                    {"n", "512"},
                                    {"k", "512"},
                                    {"base", "128x128x128"},
                                    {"step-ka", "1"},
                                    {"step-kb", "1"}}) {
    set_parameter(kernel, name, value);
  }
  while (choices.between(0, 7) > 0) {
    const auto& parameter = parameters[choices.between(0, std::ssize(parameters) - 1)];
    const std::string value = choices.spoiled(parameter_value(parameter, choices));
    accepts([&] { set_parameter(kernel, parameter.name, value); });
  }
  to_flags(kernel);
  to_string(check(kernel.chip, kernel.problem, kernel.tiling));
  // A legal problem may take the model many seconds.
  const ascend::Problem& p = kernel.problem;
  if (element_count({p.m, p.n, p.k}) <= 1 << 27) to_json(propose(kernel));
}

}  // namespace
}  // namespace nibblas::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace nibblas::fuzz;
  Choices choices(data, size);
  const auto attempt = choices.among({try_sizes, try_permute, try_tiling, try_words, try_model});
  accepts([&] { attempt(choices); });
  return 0;
}
