#pragma once

#include <cstdint>

namespace nibblas {

/// Memory that will be read soon: rows of equal length, in pieces of four cache lines. A kernel
/// fetches a few pieces between its steps, because a burst would stall it. Addresses are numbers
/// since they may run past the object. Kernel files use this, so all of it is forced inline.
class Prefetch {
 public:
  Prefetch() = default;

  [[gnu::always_inline]] Prefetch(const void* start, int64_t row_bytes, int64_t stride,
                                  int64_t rows)
      : address_(reinterpret_cast<uintptr_t>(start)) {
    if (stride > 0 && stride <= row_bytes + kPieceBytes / 4) {
      row_bytes += (rows - 1) * stride;
      rows = 1;
    }
    const bool aligned = (address_ | (rows > 1 ? stride : 0)) % 64 == 0;
    row_pieces_ = left_in_row_ = (row_bytes + (aligned ? 0 : 63) + kPieceBytes - 1) / kPieceBytes;
    gap_ = stride - row_pieces_ * kPieceBytes;
    pieces_ = rows * row_pieces_;
  }

  /// Has the next `steps` calls of step() fetch all that is left.
  [[gnu::always_inline]] void spread_over(int64_t steps) {
    rate_ = steps > 0 ? (pieces_ * kOne + steps - 1) / steps : 0;
  }

  [[gnu::always_inline]] void step(int64_t count = 1) { advance(count * rate_); }

  /// What to give advance() for a fraction of a step.
  [[gnu::always_inline]] int64_t steps(int64_t numerator, int64_t denominator) const {
    return rate_ > 0 ? (numerator * rate_ + denominator - 1) / denominator : 0;
  }

  [[gnu::always_inline]] void advance(int64_t amount) {
    for (due_ += amount; due_ > 0 && pieces_ > 0; due_ -= kOne, --pieces_) {
      for (int at = 0; at < kPieceBytes; at += 64) {
        __builtin_prefetch(__builtin_bit_cast(const void*, address_ + at), 0, 2);
      }
      address_ += kPieceBytes;
      if (--left_in_row_ == 0) {
        left_in_row_ = row_pieces_;
        address_ += gap_;
      }
    }
  }

 private:
  static constexpr int kPieceBytes = 256;
  static constexpr int64_t kOne = 1 << 12;  // a piece, in the units of `rate_` and `due_`

  uintptr_t address_ = 0;
  int64_t gap_ = 0;
  int64_t row_pieces_ = 0;
  int64_t left_in_row_ = 0;
  int64_t pieces_ = 0;
  int64_t rate_ = 0;
  int64_t due_ = 0;
};

}  // namespace nibblas
