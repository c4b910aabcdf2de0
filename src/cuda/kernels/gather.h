// Copies in which each thread moves one unit, and neighbouring threads write neighbouring ones.
#pragma once

#include "cuda/kernels/codec.h"
#include "formats/scale_layout.h"
#include "permute/axes.h"

namespace nibblas::cuda {

/// The axes of a strided copy, the output's innermost first.
struct CopyAxes {
  Axis axes[kMaxRank + 1];
  int rank = 0;

  struct Offsets {
    int64_t from = 0;
    int64_t to = 0;
  };

  void push(const Axis& axis) { axes[rank++] = axis; }

  NIBBLAS_DEVICE Offsets locate(int64_t index) const {
    Offsets at;
    for_each_position(axes, rank, index, [&](const Axis& axis, int64_t position) {
      at.from += position * axis.from;
      at.to += position * axis.to;
    });
    return at;
  }
};

/// Units of 1 to 16 bytes. Strides count bytes.
struct Gather : KernelShape {
  CopyAxes axes;
  int64_t count;
  int unit;
  bool padded;  ///< Units are bytes, and the last of each run of axis 0 holds one nibble.
  const uint8_t* from;
  uint8_t* to;

  NIBBLAS_DEVICE void operator()(Thread thread) const {
    int64_t index = thread.number();
    if (index >= count) return;
    const auto at = axes.locate(index);
    switch (unit) {
      case 16: return write(to + at.to, read<Words<4>>(from + at.from));
      case 8: return write(to + at.to, read<Words<2>>(from + at.from));
      case 4: return write(to + at.to, read<uint32_t>(from + at.from));
      case 2: return write(to + at.to, read<uint16_t>(from + at.from));
      default: break;
    }
    const int64_t run = axes.axes[0].extent;
    const int mask = padded && take_digit(index, run) == run - 1 ? 0x0F : 0xFF;
    write(to + at.to, static_cast<uint8_t>(read<uint8_t>(from + at.from) & mask));
  }
};

/// 4-bit elements with any strides, which count nibbles. One launch writes the low nibbles and
/// another the high ones, so that no two threads share a byte.
struct GatherNibbles : KernelShape {
  CopyAxes axes;
  int64_t count;
  int half;
  bool padded;  ///< A zero nibble ends each run of axis 0.
  CopyAxes::Offsets origin;
  const uint8_t* from;
  uint8_t* to;

  NIBBLAS_DEVICE void operator()(Thread thread) const {
    int64_t index = thread.number();
    if (index >= count) return;
    const auto at = axes.locate(index);
    const int64_t source = origin.from + at.from;
    const int64_t target = origin.to + at.to;
    if ((target & 1) != half) return;
    const int64_t run = axes.axes[0].extent;
    const bool alone = padded && take_digit(index, run) == run - 1;
    const int kept = alone ? 0 : read<uint8_t>(to + (target >> 1)) & 0xF0 >> half * 4;
    const int nibble = read<uint8_t>(from + (source >> 1)) >> (source & 1) * 4 & 0xF;
    write(to + (target >> 1), static_cast<uint8_t>(kept | nibble << half * 4));
  }
};

/// Scales from any layout to any other, whose padding becomes zero.
struct GatherScales : KernelShape {
  struct PaddedAxis {
    int64_t extent;
    int64_t used;
    ScaleAxis from;
    ScaleAxis to;
  };

  PaddedAxis axes[kMaxRank];
  int rank;
  int64_t count;
  DType dtype;
  const uint8_t* from;  ///< If null, only the padding is written.
  int64_t from_half_stride;
  uint8_t* to;
  int64_t to_half_stride;

  NIBBLAS_DEVICE void operator()(Thread thread) const {
    if (thread.number() >= count) return;
    CopyAxes::Offsets at;
    bool is_padding = false;
    for_each_position(axes, rank, thread.number(), [&](const PaddedAxis& axis, int64_t position) {
      at.from += axis.from.offset(position);
      at.to += axis.to.offset(position);
      is_padding |= position >= axis.used;
    });
    if (!is_padding && from == nullptr) return;
    write_scale(dtype, to + at.to, to_half_stride,
                is_padding ? 0 : read_scale(dtype, from + at.from, from_half_stride));
  }
};

}  // namespace nibblas::cuda
