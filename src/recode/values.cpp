#include "recode/values.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "core/memory.h"
#include "formats/traced_call.h"
#include "io/stored_form.h"
#include "nibblas/recode.h"
#include "recode/pieces.h"

namespace nibblas {

uint8_t* PieceBuffer::at_least(int64_t bytes) {
  if (bytes > size_) {
    memory_ = allocate(bytes);
    size_ = bytes;
  }
  return static_cast<uint8_t*>(memory_.get());
}

bool is_wide_float(const TensorSpec& spec) {
  return is_dense_of(spec, {DType::float32, DType::bfloat16, DType::float16});
}

bool has_float_values(const TensorSpec& spec) {
  return std::holds_alternative<BlockSpec>(spec) || is_wide_float(spec) ||
         is_dense_of(spec, {DType::e2m1, DType::e1m2, DType::e2m3, DType::e3m2, DType::e4m3,
                            DType::e5m2, DType::e8m0, DType::hif8});
}

TensorView float_values(const StoredTensor& piece, PieceBuffer& buffer, const Context& context) {
  if (is_dense_of(piece.spec, {DType::float32})) return piece.dense();
  const DenseSpec spec{DType::float32, shape_of(piece.spec)};
  const MutableTensorView values(buffer.at_least(spec.bytes()), spec.dtype, spec.shape);
  if (std::holds_alternative<BlockSpec>(piece.spec)) {
    dequantize(piece.blocks(), values, context);
  } else {
    cast(piece.dense(), values, {}, context);
  }
  return values;
}

ValueSummary summarize(const StoredTensor& tensor, const Context& caller_context) {
  if (!has_float_values(tensor.spec)) {
    fail<TypeError>("'{}' is {}, which has no float32 values", tensor.name, type_name(tensor.spec));
  }
  const TracedCall call(caller_context, [&] {
    const TensorSpec& spec = tensor.spec;
    return describe_operation(
        "summarize", {{shape_of(spec), type_name(spec), stored_bytes(spec)}, {{}, "float64", 0}});
  });
  const Context& context = call.context();
  ValueSummary summary;
  PieceBuffer buffer;
  double squares = 0;
  for_each_piece({&tensor}, [&](const Piece& piece, std::span<const StoredTensor> parts) {
    const auto* bytes = static_cast<const uint8_t*>(float_values(parts[0], buffer, context).data);
    for (int64_t i = 0, count = element_count(piece.shape); i < count; ++i) {
      const auto value = load<float>(bytes + 4 * i);
      if (!std::isfinite(value)) {
        ++summary.non_finite;
        continue;
      }
      summary.lowest = std::min(summary.lowest, value);
      summary.highest = std::max(summary.highest, value);
      squares += double{value} * value;
    }
  });
  const int64_t finite = element_count(shape_of(tensor.spec)) - summary.non_finite;
  if (finite > 0) summary.rms = std::sqrt(squares / static_cast<double>(finite));
  return summary;
}

}  // namespace nibblas
