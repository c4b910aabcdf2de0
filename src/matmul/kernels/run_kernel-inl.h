// The kernel over the layouts of run_kernel.h, for any instruction set and compute type. To the
// members that exact_kernel-inl.h lists, and under its rules, `Dot` adds:
//
//   kRunRows, kRunVectors     the register tile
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
  static constexpr int kRows = Dot::kRunRows;
  static constexpr int kVectors = Dot::kRunVectors;
  static constexpr int kUnitsPerBlock = 1;
  static constexpr int kLines = kBlock;
  static constexpr int kTermLines = 0;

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
  static constexpr int kRows = Dot::kRunRows;
  static constexpr int kVectors = Dot::kRunVectors;
  static constexpr int kUnitsPerBlock = kBlock / kRun;  // of the layout: here, runs
  static constexpr int kLines = kRun / 4;
  static constexpr int kTermLines = 2;

  static void hide(Vec& v) { Dot::hide(v); }
  static Vec broadcast(const Word* word) { return Dot::broadcast(word); }

  // Here the column's bytes are the unsigned ones, where any are.
  static void dot(Vec& sum, Vec row, Vec columns) {
    Dot::kBias != 0 ? Dot::dot(sum, columns, row) : Dot::dot(sum, row, columns);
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
    return {multiply, static_cast<int>(Runs::kUnitsPerBlock * kUnitWords * sizeof(Word)),
            spin<Runs, Runs::kRows * kMicroPanels, kLanes * kBlock / kBlockLines>};
  }

 private:
  using Word = typename Runs::Word;
  using Vec = typename Runs::Vec;
  static constexpr int kLanes = sizeof(Vec) / sizeof(Word);
  static constexpr int64_t kUnitWords = (Runs::kLines + Runs::kTermLines) * kPanelRows;
  static constexpr int kBlockLines = Runs::kUnitsPerBlock * Runs::kLines;
  static constexpr int kUnrolled = Runs::kLines < 8 ? Runs::kLines : 8;
  /// Three vectors come one from each panel. Fewer are neighbours in one panel.
  static constexpr bool kSpansPanels = Runs::kVectors == kMicroPanels;

  static void multiply(const RunTile& tile, void* sums, Prefetch& prefetch) {
    constexpr int kRows = Runs::kRows;
    constexpr int kVectors = Runs::kVectors;
    // A tile that spans panels has narrower forms for the edge. Only the widest is cut down in
    // rows.
    const int vectors = kSpansPanels ? tile.panels : kVectors;
    const auto kernel = vectors == 1         ? micro_tile < kRows,
               kSpansPanels ? 1 : kVectors > : vectors < kVectors ? micro_tile < kRows,
               kSpansPanels ? 2 : kVectors >
: tile.rows == 1 ? micro_tile<1, kVectors>
: tile.rows == 2 ? micro_tile<2, kVectors>
: tile.rows <= 4 ? micro_tile<4, kVectors>
                 : micro_tile<kRows, kVectors>;
    kernel(tile, static_cast<Word*>(sums), prefetch);
  }

  // The tile comes by value, so that stores cannot alias it.
  template <int kRows, int kVectors>
  static void micro_tile(const RunTile tile, Word* sums, Prefetch& prefetch) {
    const auto* a = reinterpret_cast<const Word*>(tile.a);
    const auto* b = reinterpret_cast<const Word*>(tile.b);
    const int64_t b_pitch = tile.b_pitch / sizeof(Word);
    const int run_units = Runs::kTermLines > 0 ? 1 : tile.run_blocks;
    const int run_lines = run_units * Runs::kLines;
    const int all_lines = (tile.depth - 1) / (kBlock / kBlockLines) + 1;
    for (int first = 0; first < all_lines; first += run_lines) {
      const int lines = all_lines - first < run_lines ? all_lines - first : run_lines;
      if (first % kBlockLines == 0) prefetch.step(run_units);
      for (int64_t panel = 0; panel < (kSpansPanels ? 1 : tile.panels); ++panel) {
        for (int64_t lane = 0; lane < kPanelRows;
             lane += kSpansPanels ? kLanes : kVectors * kLanes) {
          for (int64_t row = 0; row < tile.rows; row += kRows) {
            register_tile<kRows, kVectors>(a + row, b + panel * b_pitch + lane,
                                           kSpansPanels ? b_pitch : kLanes, lines,
                                           sums + row * kMicroColumns + panel * kPanelRows + lane);
          }
        }
      }
      a += run_units * kUnitWords;
      b += run_units * kUnitWords;
    }
  }

  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void register_tile(const Word* a, const Word* b, int64_t b_step,
                                                   int lines, Word* totals) {
    Vec sums[kRows][kVectors];
    NIBBLAS_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      sums[i / kVectors][i % kVectors] = Runs::start(a + Runs::kLines * kPanelRows + i / kVectors);
      if constexpr (Runs::kTermLines == 0) Runs::hide(sums[i / kVectors][i % kVectors]);
    }
    do {
      // Keeps GCC from giving each unrolled access a pointer of its own, which spills.
      asm("" : "+r"(a), "+r"(b));
      NIBBLAS_UNROLL
      for (int line = 0; line < kUnrolled; ++line) {
        const Vec* vectors[kVectors];
        NIBBLAS_UNROLL
        for (int i = 0; i < kVectors; ++i) {
          vectors[i] = reinterpret_cast<const Vec*>(b + i * b_step + line * kPanelRows);
        }
        broadcast_step<Runs>(sums, a + line * kPanelRows, vectors);
      }
      a += kUnrolled * kPanelRows;
      b += kUnrolled * kPanelRows;
      lines -= kUnrolled;
    } while (Runs::kTermLines == 0 && lines > 0);

    NIBBLAS_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int row = i / kVectors;
      const int vector = i % kVectors;
      Word* total = totals + row * kMicroColumns + vector * (kSpansPanels ? kPanelRows : kLanes);
      Runs::finish(*reinterpret_cast<typename Runs::Sums*>(total), sums[row][vector], a + row,
                   b + vector * b_step);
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
