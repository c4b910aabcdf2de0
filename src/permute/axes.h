// A permute is a copy between two strided views of one shape. This is that copy in its simplest
// form, with no trace of the permutation or the dtype.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "nibblas/tensor.h"

namespace nibblas {

struct Axis {
  int64_t extent;
  int64_t from;  ///< The stride in the input.
  int64_t to;    ///< The stride in the output.
};

inline constexpr Axis kUnitAxis{1, 0, 0};

inline int nibble_at(const uint8_t* data, int64_t offset) {
  return data[offset >> 1] >> (offset & 1) * 4 & 0xF;
}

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
  int64_t bytes() const { return bytes_of(elements()); }
  int64_t bytes_of(int64_t count) const { return in_nibbles ? (count + 1) >> 1 : count * element; }
  /// How many elements fill `bytes`, and at least one.
  int64_t elements_in(int64_t bytes) const {
    return std::max<int64_t>(in_units(bytes) / element, 1);
  }
  /// For an element that fits a vector's lane.
  int lane_bits() const { return in_nibbles ? 4 : static_cast<int>(element) * 8; }
  /// Between bytes and what the strides count.
  int64_t in_bytes(int64_t offset) const { return offset >> static_cast<int>(in_nibbles); }
  int64_t in_units(int64_t bytes) const { return bytes << static_cast<int>(in_nibbles); }
  /// The offset in bytes at which the input's address range ends.
  int64_t input_end() const;

  /// Whether nibbles pair along `axis` on this side: its stride is 1, and all else is even.
  bool pairs_along(int axis, int64_t Axis::* side) const;
  /// Whether each run of axes[0] has its bytes of the output to itself, if `in_nibbles`.
  bool writes_whole_bytes() const {
    return pairs_along(0, &Axis::to) && (padded || axes[0].extent % 2 == 0);
  }
};

/// Throws what permute() throws.
void check_permute(const TensorView& x, const Dims& axes, const MutableTensorView& out);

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
