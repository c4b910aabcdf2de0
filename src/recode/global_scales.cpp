#include "recode/global_scales.h"

#include <algorithm>
#include <limits>

#include "core/check.h"
#include "core/memory.h"
#include "formats/dense.h"
#include "formats/scale_rules.h"
#include "quantize/recipe.h"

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

bool shares_a_global_scale(const BlockSpec& spec, const Piece& piece) {
  const Dims global = spec.global_shape();
  for (int axis = 0; axis < global.size(); ++axis) {
    if (global[axis] == 1 && piece.shape[axis] != spec.shape[axis]) return true;
  }
  return false;
}

}  // namespace

float largest_finite_magnitude(const TensorView& x) {
  if (x.dtype == DType::float32) return largest_below<int32_t>(x, kFloat32Infinity);
  return largest_below<int16_t>(
      x, x.dtype == DType::bfloat16 ? kFloat32Infinity >> 16 : kFloat16.largest_code + 1);
}

PieceOptions::PieceOptions(const BlockSpec& to, const Pieces& pieces,
                           const QuantizeOptions& options)
    : spec_(to), options_(options) {
  const std::optional<TensorView>& given = options.global_scale;
  needs_largest_ = make_recipe(to.format, options).has_global_scale && to.format == Format::nvfp4 &&
                   !given && shares_a_global_scale(to, pieces[0]);
  if (given && element_count(given->shape) != 1 && given->shape != to.global_shape()) {
    fail("the global scale must be one value or of shape {}, not {}", to_string(to.global_shape()),
         to_string(given->shape));
  }
}

void PieceOptions::note_largest(const Piece& piece, float largest) {
  float& so_far = largest_[part_offsets(spec_, piece)[kGlobalScale]];
  so_far = std::max(so_far, largest);
}

QuantizeOptions PieceOptions::for_piece(const Piece& piece, float& global_scale) const {
  QuantizeOptions options = options_;
  std::optional<TensorView>& scale = options.global_scale;
  if (needs_largest_) {
    global_scale = nvfp4_global_scale(largest_.at(part_offsets(spec_, piece)[kGlobalScale]));
    scale = {&global_scale, DType::float32, {}};
  } else if (scale && element_count(scale->shape) != 1) {
    const int64_t offset = broadcast_offset(scale->shape, scale->strides, piece);
    scale->data =
        static_cast<const uint8_t*>(scale->data) + offset * storage_bits(scale->dtype) / 8;
    scale->shape = std::get<BlockSpec>(with_shape(spec_, piece.shape)).global_shape();
  }
  return options;
}

}  // namespace nibblas
