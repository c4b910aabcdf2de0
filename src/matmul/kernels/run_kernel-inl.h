// The kernel over the layouts of run_kernel.h, for any instruction set and compute type. To the
// members that exact_kernel-inl.h lists, and under its rules, `Dot` adds:
//
//   kRunRows, kRunVectors     the register tile
//   kFloatRows                its rows for floats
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
  static constexpr int kVectors = Dot::kRunVectors;
  static constexpr bool kHoldsTotals = false;
  static constexpr int kDepth = kBlock;  // of one unit of the layout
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
  static constexpr bool kHoldsTotals = Dot::kHeldRows > 0;
  static constexpr int kRows = kHoldsTotals ? Dot::kHeldRows : Dot::kRunRows;
  static constexpr int kVectors = Dot::kRunVectors;
  static constexpr int kDepth = kRun;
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
    const Vec a_scale = Dot::broadcast(a_terms);
    const Vec b_scales = *reinterpret_cast<const Vec*>(b_terms);
    if constexpr (kRun == kBlock) {
      Dot::multiply_add(total, whole, Sums(a_scale + b_scales));
    } else {
      Dot::multiply_add(total, whole * Sums(b_scales), Sums(a_scale));
    }
  }
};

template <class Runs>
class RunKernelFor {
 public:
  static constexpr RunKernel make() {
    return {multiply, static_cast<int>(kUnitWords * sizeof(Word) * kBlock / Runs::kDepth),
            spin<Runs, kSpinSums, kLanes * kLineDepth>};
  }

 private:
  using Word = typename Runs::Word;
  using Vec = typename Runs::Vec;
  using Sums = typename Runs::Sums;
  static constexpr int kLanes = sizeof(Vec) / sizeof(Word);
  static constexpr int64_t kUnitWords = (Runs::kLines + Runs::kTermLines) * kPanelRows;
  static constexpr int kLineDepth = Runs::kDepth / Runs::kLines;
  static constexpr bool kRunIsUnit = Runs::kTermLines > 0;
  static constexpr int kUnrolled = kRunIsUnit ? Runs::kLines : 8 / kLineDepth;
  /// Three vectors come one from each panel. Fewer are neighbours in one panel.
  static constexpr bool kSpansPanels = Runs::kVectors == kMicroPanels;
  /// A register tile that holds its totals takes this many lines, so that B stays in level 1.
  static constexpr int kHeldLines = 512 / kLineDepth;
  static constexpr int kSpinSums =
      Runs::kRows * Runs::kVectors > 12 ? Runs::kRows* Runs::kVectors : 12;
  alignas(64) static constexpr Word kZeros[kMicroColumns] = {};

  /// A register tile's corner in the operands and the totals.
  struct Corner {
    const Word* a;
    const Word* b;
    const Word* from;
    Word* to;
  };

  struct Pitches {
    int64_t b;  ///< From one vector to the next.
    int64_t from;
    int64_t to;
  };

  static void multiply(const RunTile& tile, const RunTotals& totals, Prefetch& prefetch) {
    constexpr int kRows = Runs::kRows;
    constexpr int kVectors = Runs::kVectors;
    if constexpr (kSpansPanels) {
      if (tile.panels == 1) {
        // Twice the rows make enough sums to hide the dot product's latency.
        const auto narrow = tile.rows > kRows ? rows<2 * kRows, 1> : rows<kRows, 1>;
        return narrow(tile, totals, 0, tile.rows, prefetch);
      }
      if (tile.panels == 2) return rows<kRows, 2>(tile, totals, 0, tile.rows, prefetch);
    }
    // Up to four rows that are left over get a shorter register tile.
    const int rest = tile.rows % kRows <= (kRows > 4 ? 4 : kRows / 2) ? tile.rows % kRows : 0;
    const int whole = tile.rows - rest;
    if (whole > 0) rows<kRows, kVectors>(tile, totals, 0, whole, prefetch);
    if (rest == 0) return;
    Prefetch none;
    const auto last =
        rest == 1 ? rows<1, kVectors> : (rest == 2 ? rows<2, kVectors> : rows<4, kVectors>);
    last(tile, totals, whole, tile.rows, whole > 0 ? none : prefetch);
  }

  // The arguments come by value, so that stores cannot alias them.
  template <int kRows, int kVectors>
  [[gnu::noinline]] static void rows(const RunTile tile, const RunTotals totals, int64_t begin,
                                     int64_t end, Prefetch& shared) {
    constexpr int kWidth = kSpansPanels ? kLanes : kVectors * kLanes;
    const int width = kSpansPanels ? kPanelRows : tile.panels * kPanelRows;
    const int64_t b_pitch = tile.b_pitch / sizeof(Word);
    const int run_lines = tile.run / kLineDepth;
    const int step = Runs::kHoldsTotals ? kHeldLines : run_lines;
    const int all_lines = (tile.depth - 1) / kLineDepth + 1;
    Prefetch prefetch = shared;
    const int64_t tiles = (end - begin + kRows - 1) / kRows * (width / kWidth);
    const int64_t part = prefetch.steps(kUnrolled * kLineDepth, tiles * kBlock);
    const auto fetch = [&]() NIBBLAS_INLINE { prefetch.advance(part); };

    const bool starts = totals.from == nullptr;
    Corner at{reinterpret_cast<const Word*>(tile.a), reinterpret_cast<const Word*>(tile.b),
              starts ? kZeros : static_cast<const Word*>(totals.from),
              static_cast<Word*>(totals.to)};
    Pitches pitch{kSpansPanels ? b_pitch : kLanes, starts ? 0 : kMicroColumns, totals.pitch};
    for (int first = 0; first < all_lines; first += step) {
      const int lines = all_lines - first < step ? all_lines - first : step;
      for (int64_t column = 0; column < width; column += kWidth) {
        const Word* b = at.b + (column >> 4) * b_pitch + (column & 15);
        for (int64_t row = begin; row < end; row += kRows) {
          const Corner corner{at.a + row, b, at.from + row * pitch.from + column,
                              at.to + row * pitch.to + column};
          register_tile<kRows, kVectors>(corner, pitch, lines, run_lines, fetch);
        }
      }
      const int64_t words = step / Runs::kLines * kUnitWords;
      at = {at.a + words, at.b + words, at.to, at.to};
      pitch.from = pitch.to;
    }
    shared = prefetch;
  }

  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void register_tile(Corner at, Pitches pitch, int lines,
                                                   int run_lines, auto fetch) {
    constexpr int kStep = kSpansPanels ? kPanelRows : kLanes;
    const auto load = [&](int row, int vector, Sums& total) NIBBLAS_INLINE {
      total = *reinterpret_cast<const Sums*>(at.from + row * pitch.from + vector * kStep);
    };
    const auto store = [&](int row, int vector, Sums& total) NIBBLAS_INLINE {
      *reinterpret_cast<Sums*>(at.to + row * pitch.to + vector * kStep) = total;
    };

    Sums totals[kRows][kVectors];
    if constexpr (Runs::kHoldsTotals) each_cell(totals, load);
    do {
      const Word* a_terms = at.a + Runs::kLines * kPanelRows;
      const Word* b_terms = at.b + Runs::kLines * kPanelRows;
      const int length = kRunIsUnit ? kUnrolled : (lines < run_lines ? lines : run_lines);
      Vec sums[kRows][kVectors];
      sum_run(at, pitch.b, length, fetch, sums);
      each_cell(totals, [&](int row, int vector, Sums& total) NIBBLAS_INLINE {
        if constexpr (!Runs::kHoldsTotals) load(row, vector, total);
        Runs::finish(total, sums[row][vector], a_terms + row, b_terms + vector * pitch.b);
        if constexpr (!Runs::kHoldsTotals) store(row, vector, total);
      });
      lines -= length;
    } while (Runs::kHoldsTotals && lines > 0);
    if constexpr (Runs::kHoldsTotals) each_cell(totals, store);
  }

  /// Moves `at` past the run.
  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void sum_run(Corner& at, int64_t b_step, int lines, auto fetch,
                                             Vec (&sums)[kRows][kVectors]) {
    each_cell(sums, [&](int row, int, Vec& sum) NIBBLAS_INLINE {
      Vec start = Runs::start(at.a + Runs::kLines * kPanelRows + row);
      if constexpr (!kRunIsUnit) Runs::hide(start);
      sum = start;
    });
    do {
      fetch();
      // Keeps GCC from giving each unrolled access a pointer of its own, which spills.
      asm("" : "+r"(at.a), "+r"(at.b));
      NIBBLAS_UNROLL
      for (int line = 0; line < kUnrolled; ++line) {
        const Vec* vectors[kVectors];
        NIBBLAS_UNROLL
        for (int i = 0; i < kVectors; ++i) {
          vectors[i] = reinterpret_cast<const Vec*>(at.b + i * b_step + line * kPanelRows);
        }
        broadcast_step<Runs>(sums, at.a + line * kPanelRows, vectors);
      }
      at.a += (kUnrolled + Runs::kTermLines) * kPanelRows;
      at.b += (kUnrolled + Runs::kTermLines) * kPanelRows;
      lines -= kUnrolled;
    } while (!kRunIsUnit && lines > 0);
  }
};

template <class Dot>
constexpr IntegerKernels integer_kernels() {
  return {ExactKernelFor<Dot>::make(), RunKernelFor<Int8Runs<Dot, 16>>::make(),
          RunKernelFor<Int8Runs<Dot, 32>>::make(), RunKernelFor<Int8Runs<Dot, 64>>::make()};
}

template <class Dot>
constexpr FloatKernels float_kernels() {
  return {RunKernelFor<FloatRuns<Dot, float>>::make(),
          RunKernelFor<FloatRuns<Dot, double>>::make()};
}

}  // namespace nibblas
