#pragma once

#include <memory>

#include "nibblas/context.h"
#include "nibblas/stored.h"

namespace nibblas {

/// Memory that one piece after another uses.
class PieceBuffer {
 public:
  /// Its contents are lost at the next call.
  uint8_t* at_least(int64_t bytes);

 private:
  std::shared_ptr<void> memory_;
  int64_t size_ = -1;
};

/// The values in contiguous float32, where they are or else in the buffer.
TensorView float_values(const StoredTensor& piece, PieceBuffer& buffer, const Context& context);

/// Whether it is float32, bfloat16 or float16.
bool is_wide_float(const TensorSpec& spec);

}  // namespace nibblas
