#pragma once

#include <map>

#include "nibblas/quantize.h"
#include "recode/pieces.h"

namespace nibblas {

/// Gives each piece the options under which it is quantized as it would be within the whole.
class PieceOptions {
 public:
  PieceOptions(const BlockSpec& to, const Pieces& pieces, const QuantizeOptions& options);

  /// Whether pieces share an nvfp4 global scale. If so, note them all before asking for options.
  bool needs_largest() const { return needs_largest_; }
  void note_largest(const Piece& piece, float largest);

  /// The result may point to `global_scale`.
  QuantizeOptions for_piece(const Piece& piece, float& global_scale) const;

 private:
  BlockSpec spec_;
  QuantizeOptions options_;
  bool needs_largest_;
  std::map<int64_t, float> largest_;  ///< By the offset of their global scale.
};

/// Of contiguous float32, bfloat16 or float16 values.
float largest_finite_magnitude(const TensorView& x);

}  // namespace nibblas
