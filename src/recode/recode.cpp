#include "nibblas/recode.h"

#include <array>

#include "core/check.h"
#include "core/views.h"
#include "nibblas/layouts.h"
#include "recode/global_scales.h"
#include "recode/measure.h"
#include "recode/pieces.h"
#include "recode/values.h"

namespace nibblas {
namespace {

/// Holds one piece of the output at a time.
class OutputPiece {
 public:
  void start(const TensorSpec& spec) {
    tensor_ = {"", spec, {}};
    for (const DenseSpec& part : part_specs(spec)) {
      const size_t index = tensor_.parts.size();
      data_[index] = buffers_[index].at_least(part.bytes());
      tensor_.parts.emplace_back(std::span(data_[index], part.bytes()));
    }
  }

  const StoredTensor& tensor() const { return tensor_; }

  MutableTensorView dense() const {
    const auto& spec = std::get<DenseSpec>(tensor_.spec);
    return {data_[kElements], spec.dtype, spec.shape};
  }

  MutableBlockView blocks() const {
    return {std::get<BlockSpec>(tensor_.spec), data_[kElements], data_[kScales],
            data_[kGlobalScale]};
  }

  /// Takes a part as it is.
  void share(Part part, const StoredTensor& from) { tensor_.parts[part] = from.parts[part]; }

 private:
  StoredTensor tensor_;
  std::array<PieceBuffer, 3> buffers_;
  std::array<uint8_t*, 3> data_{};
};

class Recoder {
 public:
  Recoder(const StoredTensor& from, const TensorSpec& to, const RecodeOptions& options,
          const Context& context)
      : from_(from),
        to_(to),
        options_(options),
        context_(context),
        pieces_(cut_into_pieces({from.spec, to})) {
    const bool from_dense = std::holds_alternative<DenseSpec>(from.spec);
    if (const auto* block = std::get_if<BlockSpec>(&to); block != nullptr && from_dense) {
      check_float(from.dense().dtype, "the input");
      quantize_options_.emplace(from, *block, pieces_, options.quantize);
    }
    if (from_dense && !is_wide_float(to)) deviation_.emplace();
  }

  std::optional<Deviation> run(const TensorSink& sink) {
    for (const Piece& piece : pieces_) {
      const BorrowedPiece input(from_, piece);
      output_.start(with_shape(to_, piece.shape));
      convert(input, piece);
      const StoredTensor& output = output_.tensor();
      if (deviation_) {
        *deviation_ += measure_deviation(float_values(input, before_, context_),
                                         float_values(output, after_, context_), context_);
      }
      const std::vector<int64_t> offsets = part_offsets(to_, piece);
      for (size_t part = 0; part < output.parts.size(); ++part) {
        sink.at(part)(offsets[part], output.parts[part].span());
      }
      if (options_.progress) options_.progress(stored_bytes(input.spec));
    }
    return deviation_;
  }

 private:
  void convert(const StoredTensor& input, const Piece& piece) {
    if (quantize_options_) {
      quantize(input.dense(), output_.blocks(), (*quantize_options_)(piece), context_);
    } else if (std::holds_alternative<DenseSpec>(input.spec)) {
      cast(input.dense(), output_.dense(), options_.cast, context_);
    } else if (std::holds_alternative<DenseSpec>(to_)) {
      dequantize(input.blocks(), output_.dense(), context_);
    } else {
      convert_scales(input.blocks(), output_.blocks(), context_);
      output_.share(kElements, input);
      if (input.parts.size() > kGlobalScale) output_.share(kGlobalScale, input);
    }
  }

  const StoredTensor& from_;
  const TensorSpec& to_;
  const RecodeOptions& options_;
  const Context& context_;
  std::vector<Piece> pieces_;
  std::optional<PieceOptions> quantize_options_;
  std::optional<Deviation> deviation_;
  OutputPiece output_;
  PieceBuffer before_;
  PieceBuffer after_;
};

bool can_recode(const TensorSpec& from, const TensorSpec& to) {
  const auto* from_block = std::get_if<BlockSpec>(&from);
  const auto* to_block = std::get_if<BlockSpec>(&to);
  if (shape_of(from) != shape_of(to)) return false;
  if (from_block == nullptr || to_block == nullptr) {
    return !std::holds_alternative<OpaqueSpec>(from) && !std::holds_alternative<OpaqueSpec>(to);
  }
  return from_block->format == to_block->format &&
         from_block->blocked_axis() == to_block->blocked_axis() &&
         from_block->global_scope == to_block->global_scope;
}

}  // namespace

std::optional<Deviation> recode(const StoredTensor& from, const TensorSpec& to,
                                const TensorSink& sink, const RecodeOptions& options,
                                const Context& context) {
  if (to_string(from.spec) == to_string(to)) {
    write_tensor(from, sink, options.progress);
    return {};
  }
  if (!can_recode(from.spec, to)) fail("{} cannot become {}", to_string(from.spec), to_string(to));
  return Recoder(from, to, options, context).run(sink);
}

}  // namespace nibblas
