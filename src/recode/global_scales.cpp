#include "recode/global_scales.h"

#include <algorithm>
#include <limits>

#include "core/check.h"
#include "core/memory.h"
#include "formats/dense.h"

namespace nibblas {
namespace {

/// Magnitudes order as their bits do.
template <class Bits>
float largest_below(const TensorView& x, Bits infinity) {
  const auto* bytes = static_cast<const uint8_t*>(x.data);
  Bits largest = 0;
  for (int64_t i = 0, count = element_count(x.shape); i < count; ++i) {
    const Bits magnitude = load<Bits>(bytes + i * sizeof(Bits)) & std::numeric_limits<Bits>::max();
    largest = std::max<Bits>(largest, magnitude & -Bits{magnitude < infinity});
  }
  const int32_t bits = largest;
  return load_float(&bits, x.dtype, 0);
}

float largest_finite_magnitude(const TensorView& x) {
  if (x.dtype == DType::float32) return largest_below<int32_t>(x, kFloat32Infinity);
  return largest_below<int16_t>(
      x, x.dtype == DType::bfloat16 ? kFloat32Infinity >> 16 : kFloat16.largest_code + 1);
}

/// Asks quantize(), so that each preset's rule stands only there.
float global_scale_for(float largest, const QuantizeOptions& options) {
  const BlockTensor probe({Format::nvfp4, {1}});
  quantize({&largest, DType::float32, {1}}, probe, options);
  return load<float>(probe.global_scale.data);
}

bool shares_a_global_scale(const BlockSpec& spec, const Piece& piece) {
  const Dims global = spec.global_shape();
  for (int axis = 0; axis < global.size(); ++axis) {
    if (global[axis] == 1 && piece.shape[axis] != spec.shape[axis]) return true;
  }
  return false;
}

}  // namespace

PieceOptions::PieceOptions(const StoredTensor& from, const BlockSpec& to,
                           std::span<const Piece> pieces, const QuantizeOptions& options)
    : spec_(to), options_(options) {
  check_options(to.format, options);
  if (const auto& given = options.global_scale) {
    if (element_count(given->shape) != 1 && given->shape != to.global_shape()) {
      fail("the global scale must be one value or of shape {}, not {}",
           to_string(to.global_shape()), to_string(given->shape));
    }
  } else if (to.format == Format::nvfp4 && shares_a_global_scale(to, pieces.front())) {
    for (const Piece& piece : pieces) {
      float& largest = shared_scales_[part_offsets(to, piece)[kGlobalScale]];
      largest = std::max(largest, largest_finite_magnitude(BorrowedPiece(from, piece).dense()));
    }
    for (auto& [offset, value] : shared_scales_) value = global_scale_for(value, options);
  }
}

QuantizeOptions PieceOptions::operator()(const Piece& piece) const {
  QuantizeOptions options = options_;
  std::optional<TensorView>& scale = options.global_scale;
  if (!shared_scales_.empty()) {
    scale = {&shared_scales_.at(part_offsets(spec_, piece)[kGlobalScale]), DType::float32, {}};
  } else if (scale && element_count(scale->shape) != 1) {
    scale->data = static_cast<const uint8_t*>(scale->data) +
                  4 * broadcast_offset(scale->shape, scale->strides, piece);
    scale->shape = std::get<BlockSpec>(with_shape(spec_, piece.shape)).global_shape();
  }
  return options;
}

}  // namespace nibblas
