#include "recode/piece_recoder.h"

#include "nibblas/layouts.h"
#include "nibblas/permute.h"
#include "recode/measure.h"

namespace nibblas {

const StoredTensor& PieceRecoder::recode(const StoredTensor& input, const TensorSpec& to,
                                         const QuantizeOptions& quantize_options,
                                         const CastOptions& cast_options, const Context& context) {
  output_ = {input.name, to, {}};
  std::array<uint8_t*, 3> data{};
  for (const DenseSpec& part : part_specs(to)) {
    const size_t index = output_.parts.size();
    data[index] = parts_[index].at_least(part.bytes());
    output_.parts.emplace_back(std::span(data[index], part.bytes()));
  }

  const bool from_dense = std::holds_alternative<DenseSpec>(input.spec);
  if (const auto* dense = std::get_if<DenseSpec>(&to)) {
    const MutableTensorView out(data[kElements], dense->dtype, dense->shape);
    if (from_dense) {
      cast(input.dense(), out, cast_options, context);
    } else {
      dequantize(input.blocks(), out, context);
    }
    return output_;
  }
  const MutableBlockView out(std::get<BlockSpec>(to), data[kElements], data[kScales],
                             data[kGlobalScale]);
  if (from_dense) {
    quantize(input.dense(), out, quantize_options, context);
  } else {
    convert_scales(input.blocks(), out, context);
    const SharedBytes scales = output_.parts[kScales];
    output_.parts = input.parts;
    output_.parts[kScales] = scales;
  }
  return output_;
}

StoredTensor PieceRecoder::transposed(const StoredTensor& input, const Context& context) {
  const TensorView from = input.dense();
  Dims axes;
  for (int axis = 0; axis < from.rank(); ++axis) axes.push_back(axis);
  const MutableTensorView to(transposed_.at_least(stored_bytes(input.spec)), from.dtype,
                             from.shape.transposed());
  permute(from, axes.transposed(), to, context);
  return stored(input.name, to);
}

Deviation PieceRecoder::deviation(const StoredTensor& input, const Context& context) {
  return measure_deviation(float_values(input, before_, context),
                           float_values(output_, after_, context), context);
}

}  // namespace nibblas
