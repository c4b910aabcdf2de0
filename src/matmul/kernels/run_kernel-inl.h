// The kernel over the layouts of run_kernel.h, for any instruction set and compute type. To the
// members that exact_kernel-inl.h lists, and under its rules, `Dot` adds:
//
//   kFloatRows                rows of the register tile for floating-point types
//   multiply_add(sum, a, b)   for vectors of float and of double
//   add_pairs(pairs)          if paired: each lane's two int16, summed
#pragma once

#include <cstdint>

#include "matmul/kernels/exact_kernel-inl.h"
#include "matmul/kernels/kernels.h"
#include "simd/unroll.h"

namespace nibblas {

template <class Dot, class T>
struct VectorOf {
  // An alias would drop the attribute, since it depends on the parameters.
  typedef T Type __attribute__((vector_size(sizeof(typename Dot::Vec))));  // NOLINT(*-use-using)
};

/// Runs of float or double.
template <class Dot, class T>
struct FloatRuns {
  using Word = T;
  using Vec = typename VectorOf<Dot, T>::Type;
  using Sums = Vec;
  static constexpr int kRows = Dot::kFloatRows;
  static constexpr int kRunsPerBlock = 1;
  static constexpr int kLines = kBlock;
  static constexpr int kTermLines = 0;
  static constexpr int kHeld = kMicroPanels;

  static void hide(Vec& v) { Dot::hide(v); }
  static Vec broadcast(const T* word) { return *word - Vec{}; }
  static void dot(Vec& sum, Vec a, Vec b) { Dot::multiply_add(sum, a, b); }
  static Vec start(const T*) { return Vec{}; }
  static void finish(Sums& total, Vec sum, const T*, const T*) { total += sum; }
};

template <class Dot>
struct Bfloat16Runs : FloatRuns<Dot, float> {
  using Vec = typename FloatRuns<Dot, float>::Vec;
  static constexpr int kLines = kBlock / 2;

  static Vec broadcast(const float* pair) {
    return Vec(Dot::broadcast(reinterpret_cast<const uint32_t*>(pair)));
  }
  static void dot(Vec& sum, Vec a, Vec b) { Dot::dot_bfloat16(sum, a, b); }
};

template <class Dot, int kRun>
struct Int8Runs {
  using Word = uint32_t;
  using Vec = typename Dot::Vec;
  using Sums = typename VectorOf<Dot, float>::Type;
  static constexpr int kRows = Dot::kRows;
  static constexpr int kRunsPerBlock = kBlock / kRun;
  static constexpr int kLines = kRun / 4;
  static constexpr int kTermLines = 2;
  static constexpr int kHeld = Dot::kHeld;

  static void hide(Vec& v) { Dot::hide(v); }
  static Vec broadcast(const Word* word) { return Dot::broadcast(word); }

  // Here the column's bytes are the unsigned ones, where any are.
  static void dot(Vec& sum, Vec row, Vec columns) {
    Dot::kBias != 0 ? Dot::dot(sum, columns, row) : Dot::dot(sum, row, columns);
  }
  static void dot_from_memory(Vec& sum, Vec row, const Vec& columns) {
    Dot::dot_unsigned_from_memory(sum, columns, row);
  }

  static Vec start(const Word* a_terms) { return Dot::broadcast(a_terms + kPanelRows); }

  static void finish(Sums& total, Vec sum, const Word* a_terms, const Word* b_terms) {
    if constexpr (Dot::kPaired) sum = Dot::add_pairs(sum);
    const Sums whole = __builtin_convertvector(typename VectorOf<Dot, int32_t>::Type(sum), Sums);
    Sums result = total;
    Dot::multiply_add(result, whole * *reinterpret_cast<const Sums*>(b_terms),
                      Sums(Dot::broadcast(a_terms)));
    total = result;
  }
};

template <class Runs>
class RunKernelFor {
 public:
  static constexpr RunKernel make() {
    return {multiply, static_cast<int>(Runs::kRunsPerBlock * kRunWords * sizeof(Word))};
  }

 private:
  using Word = typename Runs::Word;
  using Vec = typename Runs::Vec;
  static constexpr int kLanes = sizeof(Vec) / sizeof(Word);
  static constexpr int64_t kRunWords = (Runs::kLines + Runs::kTermLines) * kPanelRows;
  static constexpr int kUnrolled = Runs::kLines < 8 ? Runs::kLines : 8;

  static void multiply(const RunTile& tile, void* sums, Prefetch& prefetch) {
    const auto kernel = tile.panels == 1   ? micro_tile<Runs::kRows, 1>
                        : tile.panels == 2 ? micro_tile<Runs::kRows, 2>
                        : tile.rows == 1   ? micro_tile<1, 3>
                        : tile.rows == 2   ? micro_tile<2, 3>
                        : tile.rows <= 4   ? micro_tile<(Runs::kRows < 4 ? Runs::kRows : 4), 3>
                                           : micro_tile<Runs::kRows, 3>;
    kernel(tile, static_cast<Word*>(sums), prefetch);
  }

  // The tile comes by value, so that stores cannot alias it.
  template <int kRows, int kPanels>
  static void micro_tile(const RunTile tile, Word* sums, Prefetch& prefetch) {
    const auto* a = reinterpret_cast<const Word*>(tile.a);
    const auto* b = reinterpret_cast<const Word*>(tile.b);
    const int64_t b_pitch = tile.b_pitch / sizeof(Word);
    for (int run = 0; run < tile.blocks * Runs::kRunsPerBlock; ++run) {
      if (run % Runs::kRunsPerBlock == 0) prefetch.step();
      for (int64_t lane = 0; lane < kPanelRows; lane += kLanes) {
        for (int64_t row = 0; row < tile.rows; row += kRows) {
          register_tile<kRows, kPanels>(a + row, b + lane, b_pitch,
                                        sums + row * kMicroColumns + lane);
        }
      }
      a += kRunWords;
      b += kRunWords;
    }
  }

  template <int kRows, int kPanels>
  [[gnu::always_inline]] static void register_tile(const Word* a, const Word* b, int64_t b_pitch,
                                                   Word* totals) {
    Vec sums[kRows][kPanels];
    NIBBLAS_UNROLL
    for (int i = 0; i < kRows * kPanels; ++i) {
      sums[i / kPanels][i % kPanels] = Runs::start(a + Runs::kLines * kPanelRows + i / kPanels);
    }
    const Word* panels[kPanels];
    NIBBLAS_UNROLL
    for (int panel = 0; panel < kPanels; ++panel) panels[panel] = b + panel * b_pitch;

    _Pragma("GCC unroll 1") for (int first = 0; first < Runs::kLines; first += kUnrolled) {
      // Keeps GCC from giving each unrolled access a pointer of its own, which spills.
      asm("" : "+r"(a));
      NIBBLAS_UNROLL
      for (const Word*& panel : panels) asm("" : "+r"(panel));
      NIBBLAS_UNROLL
      for (int line = 0; line < kUnrolled; ++line) {
        const Vec* vectors[kPanels];
        NIBBLAS_UNROLL
        for (int panel = 0; panel < kPanels; ++panel) {
          vectors[panel] = reinterpret_cast<const Vec*>(panels[panel] + line * kPanelRows);
        }
        broadcast_step<Runs>(sums, a + line * kPanelRows, vectors);
      }
      a += kUnrolled * kPanelRows;
      NIBBLAS_UNROLL
      for (const Word*& panel : panels) panel += kUnrolled * kPanelRows;
    }

    NIBBLAS_UNROLL
    for (int i = 0; i < kRows * kPanels; ++i) {
      const int row = i / kPanels;
      const int panel = i % kPanels;
      Word* total = totals + row * kMicroColumns + panel * kPanelRows;
      Runs::finish(*reinterpret_cast<typename Runs::Sums*>(total), sums[row][panel], a + row,
                   panels[panel]);
    }
  }
};

template <class Dot>
constexpr IntegerKernels integer_kernels() {
  return {ExactKernelFor<Dot>::make(), RunKernelFor<Int8Runs<Dot, 16>>::make(),
          RunKernelFor<Int8Runs<Dot, 32>>::make()};
}

template <class Dot>
constexpr FloatKernels float_kernels() {
  return {RunKernelFor<FloatRuns<Dot, float>>::make(),
          RunKernelFor<FloatRuns<Dot, double>>::make()};
}

}  // namespace nibblas
