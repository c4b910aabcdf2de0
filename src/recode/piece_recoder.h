#pragma once

#include <array>

#include "nibblas/recode.h"
#include "recode/values.h"

namespace nibblas {

/// One thread's means of recoding a piece in memory. Each call overwrites the last one's result.
class PieceRecoder {
 public:
  const StoredTensor& recode(const StoredTensor& input, const TensorSpec& to,
                             const QuantizeOptions& quantize_options,
                             const CastOptions& cast_options, const Context& context);

  /// A dense piece with its last two axes exchanged.
  StoredTensor transposed(const StoredTensor& input, const Context& context);

  /// Of the last result from its input.
  Deviation deviation(const StoredTensor& input, const Context& context);

 private:
  StoredTensor output_;
  std::array<PieceBuffer, 3> parts_;
  PieceBuffer transposed_;
  PieceBuffer before_;
  PieceBuffer after_;
};

}  // namespace nibblas
