// Operators on stored tensors. They work piece by piece, so a tensor may be larger than memory.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>

#include "nibblas/compare.h"
#include "nibblas/context.h"
#include "nibblas/quantize.h"
#include "nibblas/stored.h"

namespace nibblas {

/// How far written values are from those that were read.
struct Deviation {
  double signal = 0;       ///< The sum of the squared inputs.
  double noise = 0;        ///< The sum of the squared errors.
  double largest = 0;      ///< The largest error.
  int64_t non_finite = 0;  ///< Elements left out, because the input or the result is not finite.

  Deviation& operator+=(const Deviation& other);
  /// sqrt(noise / signal), or 0 if there is no noise.
  double relative_rms() const;
};

/// `to` has the shape of `from`, or of its transpose. The two say whether the task quantizes,
/// dequantizes, casts, changes the scale layout or copies.
struct RecodeTask {
  StoredTensor from;
  TensorSpec to;
  TensorSink sink;
  /// `from` is dense, and its last two axes are exchanged on the way, a whole matrix at a time.
  bool transposes = false;
};

struct RecodeOptions {
  QuantizeOptions quantize = {};
  CastOptions cast = {};
  Progress progress = {};
  /// Is told of each finished task, with a deviation if it quantized or cast a wide float.
  std::function<void(size_t task, const std::optional<Deviation>&)> done = {};
};

/// Gives each sink the bytes that the operator gives for the whole tensor. Sinks and callbacks are
/// called in order and one at a time, on any of the context's threads.
void recode(std::span<const RecodeTask> tasks, const RecodeOptions& options = {},
            const Context& context = {});

/// Whether dequantize() or cast() can give the tensor's values in float32.
bool has_float_values(const TensorSpec& spec);

/// Whether they have one shape, and either float values or one type.
bool can_compare(const TensorSpec& a, const TensorSpec& b);

/// Compares float32 values. In tensors without them an element misses if its bytes differ, and
/// misses are not listed.
Comparison compare(const StoredTensor& actual, const StoredTensor& expected,
                   const Tolerance& tolerance = {}, int64_t listed = 10,
                   const Context& context = {});

/// The first three are over the finite values.
struct ValueSummary {
  float lowest = std::numeric_limits<float>::infinity();
  float highest = -std::numeric_limits<float>::infinity();
  double rms = 0;
  int64_t non_finite = 0;
};

ValueSummary summarize(const StoredTensor& tensor, const Context& context = {});

}  // namespace nibblas
