#pragma once

#include <map>
#include <span>

#include "nibblas/quantize.h"
#include "recode/pieces.h"

namespace nibblas {

/// Gives each piece the options under which it is quantized as it would be within the whole. Where
/// pieces share an nvfp4 global scale, that takes a pass over the input first.
class PieceOptions {
 public:
  PieceOptions(const StoredTensor& from, const BlockSpec& to, std::span<const Piece> pieces,
               const QuantizeOptions& options);

  QuantizeOptions operator()(const Piece& piece) const;

 private:
  BlockSpec spec_;
  QuantizeOptions options_;
  std::map<int64_t, float> shared_scales_;  ///< By their offset among the global scales.
};

}  // namespace nibblas
