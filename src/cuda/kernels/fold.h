// MXFP4 rows to int8 rows, with the scales inside the integers (docs/cuda.md).
//
// A row counts in units of its smallest scale. Its integers are cut into digits of 7 bits, each
// with the sign of the whole, and each place of digits is a plane: a row of int8. A panel holds the
// lowest plane of every row, in order, and then the further planes of just the rows that need them.
#pragma once

#include "cuda/kernels/rows.h"

namespace nibblas::cuda {

inline constexpr int kDigitBits = 7;
inline constexpr int kMostPlanes = 3;

struct RowPlanes {
  uint32_t unit : 8;    ///< The smallest scale byte that counts.
  uint32_t count : 8;   ///< 0 if a scale is NaN.
  uint32_t first : 16;  ///< The row of its panel that holds its second plane.

  NIBBLAS_DEVICE int64_t row_of(int plane, int64_t row) const {
    return plane == 0 ? row : first + plane - 1;
  }
};

/// What the host needs to know of a panel. It starts as zeros.
struct PanelPlanes {
  uint32_t extra_rows;
  uint32_t too_wide;  ///< Whether a row needs more than kMostPlanes.
};

/// A warp finds one row's span. Most rows fold whatever their codes are, so those are read only if
/// leaving out the blocks of zeros could matter.
struct SurveySpans : KernelShape {
  Rows rows;
  int64_t panel_rows;
  int foldable;  ///< The span that one plane holds.
  RowPlanes* planes;
  PanelPlanes* panels;

  NIBBLAS_DEVICE void operator()(Thread thread) const {
    const int64_t row = thread.number() / kWarp;
    if (row >= rows.count) return;
    Span span = find_span(row, thread.lane(), false);
    const bool has_nan = span.highest == kE8M0NaN;
    if (!has_nan && span.highest - span.lowest > foldable)
      span = find_span(row, thread.lane(), true);
    if (thread.lane() != 0) return;

    const int beyond = has_nan ? 0 : std::max(span.highest - span.lowest - foldable, 0);
    const int extra = (beyond + kDigitBits - 1) / kDigitBits;
    RowPlanes found{static_cast<uint32_t>(span.lowest), has_nan ? 0U : 1U, 0};
    const int64_t number = row / panel_rows;
    if (extra >= kMostPlanes) {
      atomic_max(&panels[number].too_wide, 1);
    } else if (extra > 0) {
      const int64_t lowest_planes = std::min(panel_rows, rows.count - number * panel_rows);
      found.count += extra;
      found.first = lowest_planes + atomic_add(&panels[number].extra_rows, extra);
    }
    write(planes + row, found);
  }

 private:
  struct Span {
    int lowest;
    int highest;
  };

  NIBBLAS_DEVICE Span find_span(int64_t row, int lane, bool skips_zeros) const {
    uint32_t lowest = 255;
    uint32_t highest = 0;
    const uint8_t* scales = rows.scales_of(row);
    for (int64_t block = lane; block * kDepthStep < rows.depth; block += kWarp) {
      const uint32_t scale = read<uint8_t>(scales + rows.scale_map.blocks.offset(block));
      if (skips_zeros && is_zero_block(read<Words<4>>(rows.address(row, block * kDepthStep))))
        continue;
      lowest = std::min(lowest, scale);
      highest = std::max(highest, scale);
    }
    return {255 - static_cast<int>(largest_among(kWarp, 255 - lowest)),
            static_cast<int>(largest_among(kWarp, highest))};
  }
};

/// A thread turns one block into 32 bytes of each of its row's planes, by table lookups.
struct Fold : KernelShape {
  Rows rows;  ///< One panel.
  const RowPlanes* planes;
  uint32_t integers[2];  ///< The eight magnitudes, a byte each.
  int8_t* to;

  NIBBLAS_DEVICE void operator()(Thread thread) const {
    int64_t row = thread.number();
    const int64_t block = take_digit(row, rows.padded_depth / kDepthStep);
    if (row >= rows.count) return;
    const auto codes = read<Words<4>>(rows.address(row, block * kDepthStep));
    const auto own = read<RowPlanes>(planes + row);
    const int shift = static_cast<int>(rows.scale(row, block)) - static_cast<int>(own.unit);
    int plane = 0;
    do {
      write(to + own.row_of(plane, row) * rows.padded_depth + block * kDepthStep,
            look_up(codes, shift - kDigitBits * plane));
    } while (++plane < static_cast<int>(own.count));
  }

 private:
  /// In each byte, the low 7 bits of its integer of 4 bits times 2^shift.
  static NIBBLAS_DEVICE uint32_t digits(uint32_t bytes, int shift) {
    if (shift <= -4 || shift >= kDigitBits) return 0;
    if (shift < 0) return bytes >> -shift & (0xFU >> -shift) * 0x01010101;
    return (bytes & (0x7FU >> shift) * 0x01010101) << shift;
  }

  static NIBBLAS_DEVICE uint32_t negated(uint32_t bytes) {
    return (0x80808080 - bytes) ^ 0x80808080;
  }

  NIBBLAS_DEVICE Words<8> look_up(const Words<4>& codes, int shift) const {
    const uint32_t low = digits(integers[0], shift);
    const uint32_t high = digits(integers[1], shift);
    Words<8> bytes;
    NIBBLAS_UNROLLED
    for (int i = 0; i < 8; ++i) {
      const uint32_t four = codes[i / 2] >> i % 2 * 16;
      bytes[i] = pick_bytes(pick_bytes(low, high, four & 0x7777),
                            pick_bytes(negated(low), negated(high), four & 0x7777),
                            (four >> 1 & 0x4444) | 0x3210);
    }
    return bytes;
  }
};

}  // namespace nibblas::cuda
