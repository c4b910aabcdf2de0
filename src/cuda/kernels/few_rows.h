// Up to 16 rows of activations times 4-bit weights, which are read once and never stored wider.
//
// A block takes 16 rows of the weights, and its 8 warps take turns along K. In each step, lane
// 4 g + t reads the t-th 16 bytes of rows g and g + 8, and asks for those of the next step before
// it uses them. Codes become bfloat16 in registers, times their scales, which is exact. They are
// the left tile of the tensor cores, and 8 rows of activations the right one. A sum may take K in
// any order, so each lane keeps its own 32 elements and no data crosses lanes.
#pragma once

#include "cuda/kernels/finish.h"

namespace nibblas::cuda {

inline constexpr int kFewRows = 16;

struct FewRowsArguments : KernelShape {
  static constexpr int kColumns = 16;

  Rows a;
  Rows b;
  /// `a` as the sum of `terms` matrices of bfloat16. Pitches count bytes.
  const uint8_t* activations;
  int64_t pitch;
  int terms;
  /// For each row of `a`. If it is null, each block surveys the activations, to save a launch.
  const uint32_t* extreme_rows;
  Ending ending;
};

/// kSingle says that there is one term, of at most 8 rows.
template <DType kScale, bool kSingle>
struct FewRows : FewRowsArguments {
  static constexpr int kResidentBlocks = 3;
  static constexpr int kWarps = kThreads / kWarp;
  static constexpr int kTiles = kSingle ? 1 : 2;

  struct Shared {
    float sums[kWarps][kFewRows][kColumns];
    uint32_t extreme_rows[kFewRows];
    uint32_t extreme_columns[kColumns];
  };

  NIBBLAS_DEVICE void operator()(Thread thread, Shared& shared) const {
    if (thread.index < kFewRows) shared.extreme_columns[thread.index] = 0;
    if (thread.index < a.count) {
      shared.extreme_rows[thread.index] =
          extreme_rows != nullptr ? read<uint32_t>(extreme_rows + thread.index) : 0;
    }
    sync_block();
    multiply(thread, shared);
    if (extreme_rows == nullptr) survey_activations(thread, shared);
    sync_block();

    const int row = thread.index / 2;
    const int first = thread.index % 2 * 8;
    const int64_t column = thread.block * kColumns + first;
    if (row >= a.count || column >= b.count) return;
    Eight sums{};
    uint32_t open = 0;
    NIBBLAS_UNROLLED
    for (int i = 0; i < 8; ++i) {
      for (int warp = 0; warp < kWarps; ++warp) sums[i] += shared.sums[warp][row][first + i];
      open |= (shared.extreme_rows[row] | shared.extreme_columns[first + i]) << i;
    }
    redo(open & ((1U << ending.count_from(column)) - 1), a, row, b, column, sums);
    ending(row, column, sums);
  }

 private:
  static constexpr int kScalesPerStep = kScale == DType::e4m3 ? 2 : 1;
  static constexpr int kScaleShift = kScale == DType::e4m3 ? 4 : kScale == DType::e8m0 ? 5 : 6;

  /// 32 elements of each of a lane's two rows.
  struct Weights {
    Words<4> codes[2];
    uint32_t scales[2][kScalesPerStep];
  };

  struct Lane {
    const uint8_t* codes[2];
    const uint8_t* scales[2];
  };

  NIBBLAS_DEVICE Weights read_weights(const Lane& lane, int k) const {
    Weights weights{};
    NIBBLAS_UNROLLED
    for (int i = 0; i < kScalesPerStep; ++i) {
      if (k + 16 * i >= b.depth) break;
      const int64_t offset = b.scale_map.blocks.offset((k >> kScaleShift) + i);
      NIBBLAS_UNROLLED
      for (int half = 0; half < 2; ++half) {
        if (i == 0) weights.codes[half] = read<Words<4>>(lane.codes[half] + (k >> 1));
        weights.scales[half][i] =
            read_scale(kScale, lane.scales[half] + offset, b.scale_half_stride);
      }
    }
    return weights;
  }

  NIBBLAS_DEVICE void multiply(Thread thread, Shared& shared) const {
    constexpr int kStep = 4 * kDepthStep * kWarps;
    const int warp = thread.index / kWarp;
    const int group = thread.lane() / 4;
    const int part = thread.lane() % 4;
    Lane lane;
    NIBBLAS_UNROLLED
    for (int half = 0; half < 2; ++half) {
      const int64_t row = std::min(thread.block * kColumns + group + 8 * half, b.count - 1);
      lane.codes[half] = b.address(row, 0);
      lane.scales[half] = b.scales_of(row);
    }

    Floats<4> sums[kTiles] = {};
    int k = (4 * warp + part) * kDepthStep;
    Weights next = read_weights(lane, k);
    for (; k - part * kDepthStep < b.depth; k += kStep) {
      const Weights weights = next;
      next = read_weights(lane, k + kStep);
      NIBBLAS_UNROLLED
      for (int half = 0; half < 2; ++half) {
        if (may_be_extreme(weights.scales[half][0]) && !is_zero_block(weights.codes[half]))
          atomic_max(&shared.extreme_columns[group + 8 * half], 1);
      }
      NIBBLAS_UNROLLED
      for (int word = 0; word < 4; ++word) multiply_word(weights, word, group, k, sums);
    }
    NIBBLAS_UNROLLED
    for (int i = 0; i < 4 * kTiles; ++i)
      shared.sums[warp][i / 4 * 8 + 2 * part + i % 2][group + i / 2 % 2 * 8] = sums[i / 4][i % 4];
  }

  /// Elements are from 2^-2 to under 2^3. The other types of scale cannot leave the ordinary range.
  static NIBBLAS_DEVICE bool may_be_extreme(uint32_t scale) {
    constexpr uint32_t kLeast = (bits_of(kLeastOrdinary) >> 23) + 2;
    constexpr uint32_t kMost = (bits_of(kMostOrdinary) >> 23) - 3;
    return kScale == DType::e8m0 && scale - kLeast > kMost - kLeast && scale != kE8M0NaN;
  }

  /// Eight elements of both rows, as two tiles whose pairs are elements i and i + 4.
  NIBBLAS_DEVICE void multiply_word(const Weights& weights, int word, int group, int k,
                                    Floats<4> (&sums)[kTiles]) const {
    constexpr uint32_t kUnits = (bits_of(kNibbleUnit) >> 16) * 0x10001;
    Words<4> tiles[2];
    NIBBLAS_UNROLLED
    for (int half = 0; half < 2; ++half) {
      const uint32_t scale = weights.scales[half][word / 2 % kScalesPerStep];
      const Factors factors = factors_of(kScale, scale, k + 8 * word);
      const uint32_t both = pick_bytes(bits_of(factors.first), bits_of(factors.last), 0x7632);
      NIBBLAS_UNROLLED
      for (int i = 0; i < 4; ++i) {
        const uint32_t pair = b.codec.nibble_pair(weights.codes[half][word], i);
        tiles[i / 2][i % 2 * 2 + half] = multiply_pairs(multiply_pairs(pair, kUnits), both);
      }
    }
    NIBBLAS_UNROLLED
    for (int tile = 0; tile < kTiles; ++tile) {
      if (tile > 0 && a.count <= 8) break;
      const int row = 8 * tile + group;
      NIBBLAS_ROLLED
      for (int term = 0; term < (kSingle ? 1 : terms); ++term) {
        Words<4> x{};
        if (row < a.count && k < b.depth)
          x = read<Words<4>>(activations + (term * a.count + row) * pitch + 2 * (k + 8 * word));
        NIBBLAS_UNROLLED
        for (int i = 0; i < 2; ++i) {
          const Words<2> pairs{
              {pick_bytes(x[i], x[i + 2], 0x5410), pick_bytes(x[i], x[i + 2], 0x7632)}};
          multiply_tiles(tiles[i], pairs, sums[tile]);
        }
      }
    }
  }

  NIBBLAS_DEVICE void survey_activations(Thread thread, Shared& shared) const {
    for (int row = 0; row < a.count; ++row) {
      for (int k = 8 * thread.index; k < a.depth; k += 8 * kThreads) {
        const Eight values = read_floats<8>(DType::bfloat16, activations + row * pitch + 2 * k);
        bool found = false;
        NIBBLAS_UNROLLED
        for (int i = 0; i < 8; ++i) found |= is_extreme(values[i], 1);
        if (found) atomic_max(&shared.extreme_rows[row], 1);
      }
    }
  }
};

}  // namespace nibblas::cuda
