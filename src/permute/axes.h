// A permute is a copy between two strided views of one shape. This is that copy in its simplest
// form, with no trace of the permutation or the dtype.
#pragma once

#include <cstdint>
#include <span>

#include "nibblas/dims.h"

namespace nibblas {

struct Axis {
  int64_t extent;
  int64_t from;  ///< The stride in the input.
  int64_t to;    ///< The stride in the output.
};

inline constexpr Axis kUnitAxis{1, 0, 0};

/// Strides, origins and the element's size count bytes, or nibbles if `in_nibbles`.
struct StridedCopy {
  /// By rising output stride, all positive. No two can be merged.
  Axis axes[kMaxRank];
  int rank = 0;
  /// What lies together on both sides: one of the tensor's elements, or a whole row of them.
  int64_t element = 0;
  int64_t from_origin = 0;
  int64_t to_origin = 0;
  bool in_nibbles = false;
  /// A zero nibble ends each run of axes[0] if `in_nibbles`, and each element otherwise.
  bool padded = false;

  int64_t elements() const;
  int64_t bytes() const { return in_nibbles ? (elements() + 1) / 2 : elements() * element; }

  /// Whether nibbles pair along `axis` on this side: its stride is 1, and all else is even.
  bool pairs_along(int axis, int64_t Axis::* side) const;
};

/// Drops unit axes, sorts and merges the others, and counts 4-bit elements in bytes if their pairs
/// stay together. An empty tensor becomes one element of size 0.
void simplify(int bits, const Dims& shape, const Dims& from_strides, const Dims& to_strides,
              StridedCopy& copy);

/// Counts through some axes, the first fastest, and keeps the offsets that it has reached.
class Odometer {
 public:
  Odometer(std::span<const Axis> axes, int64_t position) : axes_(axes) {
    for (size_t i = 0; i < axes.size(); ++i) {
      digits_[i] = 0;
      if (position == 0) continue;
      digits_[i] = position % axes[i].extent;
      position /= axes[i].extent;
      from_ += digits_[i] * axes[i].from;
      to_ += digits_[i] * axes[i].to;
    }
  }

  int64_t from() const { return from_; }
  int64_t to() const { return to_; }

  void advance() {
    for (size_t i = 0; i < axes_.size(); ++i) {
      const Axis& axis = axes_[i];
      from_ += axis.from;
      to_ += axis.to;
      if (++digits_[i] < axis.extent) return;
      digits_[i] = 0;
      from_ -= axis.extent * axis.from;
      to_ -= axis.extent * axis.to;
    }
  }

 private:
  std::span<const Axis> axes_;
  int64_t digits_[kMaxRank];
  int64_t from_ = 0;
  int64_t to_ = 0;
};

}  // namespace nibblas
