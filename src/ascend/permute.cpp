// What CANN's aclnnPermute accepts, and which processor it hands the work to.

#include "nibblas/permute.h"

#include "ascend/transpose_templates.h"
#include "core/check.h"

namespace nibblas::ascend {
namespace {

constexpr int kMaxAscendRank = 8;

bool takes(const Chip& chip, DType dtype) {
  switch (dtype) {
    case DType::int4:
    case DType::e8m0:
    case DType::e2m3:
    case DType::e3m2: return false;
    case DType::e2m1:
    case DType::e1m2:
    case DType::hif4:
    case DType::hif4_scale: return chip.generation >= Generation::ascend960;
    case DType::e4m3:
    case DType::e5m2:
    case DType::hif8: return chip.generation >= Generation::ascend950;
    default: return true;
  }
}

/// Empty if the chip accepts.
std::string refusal(const Chip& chip, DType dtype, const Dims& shape, const Dims& out_shape) {
  if (!takes(chip, dtype)) return std::format("{} does not transpose {}", chip.name, name(dtype));
  if (shape.size() > kMaxAscendRank) {
    return std::format("the rank is {}, and the limit is {}", shape.size(), kMaxAscendRank);
  }
  if (shape.empty()) return "the tiling step needs at least one axis";
  if (storage_bits(dtype) == 4 && element_count(shape) > 0 &&
      (shape.back() % 2 != 0 || out_shape.back() % 2 != 0)) {
    return std::format("4-bit rows must be even, but the input's has {} and the output's {}",
                       shape.back(), out_shape.back());
  }
  return "";
}

}  // namespace

PermutePrediction predict_permute(const Chip& chip, DType dtype, const Dims& shape,
                                  const Dims& axes) {
  const bool is_empty = element_count(shape) == 0;
  const std::string reason = refusal(chip, dtype, shape, permuted_shape(shape, axes));
  if (!reason.empty()) return {false, reason};
  if (is_empty) return {true, "an empty tensor needs no work"};
  if (dtype == DType::float64 || dtype == DType::complex64 || dtype == DType::complex128) {
    return {true, std::format("{} runs on the control CPU", name(dtype))};
  }
  if (chip.generation == Generation::ascend910b) {
    return {true, std::format("{} has older kernels, whose keys are not modelled", chip.name)};
  }
  Dims from_front = axes;
  for (int64_t& axis : from_front) axis = normalize_axis(axis, shape.size());
  const TransposeTemplate chosen = choose_template(chip, storage_bits(dtype), shape, from_front);
  return {true, "", chosen.name, chosen.key};
}

std::string to_string(const PermutePrediction& prediction) {
  if (!prediction.accepted) return "prediction: refused: " + prediction.reason;
  if (prediction.tiling_key == 0) return "prediction: accepted; " + prediction.reason;
  return std::format("prediction: accepted; template {}, tiling key {}", prediction.template_name,
                     prediction.tiling_key);
}

}  // namespace nibblas::ascend
