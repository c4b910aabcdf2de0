// The exact MXFP4 kernel, over the layout in exact_kernel.h, for any instruction set. `Dot`
// provides:
//
//   Vec                       a vector of uint32
//   kRows                     rows of the register tile, which is one vector of each B panel wide
//   kHeldRows                 rows of one whose totals fit the registers too, or 0
//   kPaired, kBias            as in ExactKernel
//   kRunBlocks                if not paired: how many blocks a register tile takes before the next
//   broadcast(word)            one word in every lane
//   dot(sum, a, b)            adds each lane's products to the sum
//   hide(v)                   makes the compiler have v in a register here, and forget its value
//   step(sums, a, b)          sums[row][panel] += dot(a[row] in every lane, the vector at b[panel])
//   widen(pairs, f, g)        if paired: each int16 times f times g, neighbours summed into int32
//
// Each file that includes this is compiled with its own instructions enabled, so everything here
// depends on `Dot`, which is local to that file, and nothing calls the standard library. Otherwise
// the linker could hand an AVX-512 copy of a shared function to the rest of the program.
#pragma once

#include <cstdint>

#include "matmul/kernels/exact_kernel.h"
#include "simd/unroll.h"

namespace nibblas {

template <class Vec, int kRows, int kColumns>
[[gnu::always_inline]] inline void each_cell(Vec (&cells)[kRows][kColumns], auto visit) {
  NIBBLAS_UNROLL
  for (int row = 0; row < kRows; ++row) {
    NIBBLAS_UNROLL
    for (int column = 0; column < kColumns; ++column) visit(row, column, cells[row][column]);
  }
}

template <class Dot, int kRows, int kPanels>
class RegisterTile {
 public:
  using Vec = typename Dot::Vec;
  static constexpr int kLanes = sizeof(Vec) / 4;
  static constexpr int kUnitLines = Dot::kPaired ? 16 : 8;
  static_assert(kPanelRows % kLanes == 0 && kPanelRows % kRows == 0);

  static int count(const MicroTile& micro) {
    return kPanelRows / kLanes * ((micro.rows + kRows - 1) / kRows);
  }

  /// Calls visit(tile) for each register tile of the micro-tile.
  template <class Visit>
  [[gnu::always_inline]] static void for_each(const MicroTile& micro, Visit visit) {
    for (int lane = 0; lane < kPanelRows; lane += kLanes) {
      for (int row = 0; row < micro.rows; row += kRows) visit(RegisterTile(micro, row, lane));
    }
  }

  [[gnu::always_inline]] void start_with_correction(int unit) {
    each([&](int, int panel, Vec& sum) { sum = b_term(panel, 2 * unit + 1); });
  }

  /// `line` has a value for each column.
  [[gnu::always_inline]] void start_with(const uint32_t* line) {
    each([&](int, int panel, Vec& sum) { sum = at(line + panel * kPanelRows + lane_); });
  }

  [[gnu::always_inline]] void multiply(int unit) {
    const int64_t start = int64_t{unit} * kUnitLines * kPanelRows;
    const uint32_t* a = opaque(micro_.a.lines + start + row_);
    const uint32_t* b[kPanels];
    NIBBLAS_UNROLL
    for (int panel = 0; panel < kPanels; ++panel)
      b[panel] = opaque(micro_.b[panel].lines + start + lane_);
    NIBBLAS_UNROLL
    for (int line = 0; line < kUnitLines; ++line) {
      const Vec* vectors[kPanels];
      NIBBLAS_UNROLL
      for (int panel = 0; panel < kPanels; ++panel)
        vectors[panel] = &at(b[panel] + line * kPanelRows);
      Dot::step(sums_, a + line * kPanelRows, vectors);
    }
  }

  /// `to` is a micro-tile in memory, or another register tile.
  [[gnu::always_inline]] void add_scaled_to(int unit, auto& to) {
    const uint32_t* a_factors = micro_.a.terms + int64_t{unit} * 2 * kPanelRows + row_;
    Vec b_factors[kPanels];
    NIBBLAS_UNROLL
    for (int panel = 0; panel < kPanels; ++panel) b_factors[panel] = b_term(panel, 2 * unit);
    NIBBLAS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      Vec a_factor = Dot::broadcast(a_factors + row);
      Dot::hide(a_factor);  // a shift by a vector is cheaper than one by a scalar
      NIBBLAS_UNROLL
      for (int panel = 0; panel < kPanels; ++panel) {
        if constexpr (Dot::kPaired) {
          slot(to, row, panel) += Dot::widen(sums_[row][panel], a_factor, b_factors[panel]);
        } else {
          slot(to, row, panel) += sums_[row][panel] << (a_factor + b_factors[panel]);
        }
      }
    }
  }

  [[gnu::always_inline]] void load(int32_t* from) {
    each([&](int row, int panel, Vec& sum) { sum = slot(from, row, panel); });
  }

  [[gnu::always_inline]] void store(int32_t* to) {
    each([&](int row, int panel, Vec& sum) { slot(to, row, panel) = sum; });
  }

  /// Sign-extends the low int16 lanes into one micro-tile, and the high ones into the next.
  [[gnu::always_inline]] void store_halves(int32_t* to) {
    using Signed = decltype(Vec{} < Vec{});
    each([&](int row, int panel, Vec& sum) {
      slot(to, row, panel) = Vec(Signed(sum << 16) >> 16);
      slot(to + kMicroElements, row, panel) = Vec(Signed(sum) >> 16);
    });
  }

  [[gnu::always_inline]] void clear(int32_t* to) {
    each([&](int row, int panel, Vec&) { slot(to, row, panel) = Vec{}; });
  }

 private:
  RegisterTile(const MicroTile& micro, int row, int lane) : micro_(micro), row_(row), lane_(lane) {}

  [[gnu::always_inline]] void each(auto visit) { each_cell(sums_, visit); }

  /// Keeps GCC from giving each unrolled access a pointer of its own, which spills.
  template <class T>
  static T* opaque(T* pointer) {
    asm("" : "+r"(pointer));
    return pointer;
  }

  static const Vec& at(const uint32_t* words) { return *reinterpret_cast<const Vec*>(words); }

  Vec b_term(int panel, int64_t line) const {
    return at(micro_.b[panel].terms + line * kPanelRows + lane_);
  }

  static Vec& slot(RegisterTile& tile, int row, int panel) { return tile.sums_[row][panel]; }

  Vec& slot(int32_t* micro_tile, int row, int panel) const {
    int32_t* corner = micro_tile + row_ * kMicroColumns + lane_;
    return *reinterpret_cast<Vec*>(corner + row * kMicroColumns + panel * kPanelRows);
  }

  const MicroTile& micro_;
  int64_t row_;
  int64_t lane_;
  Vec sums_[kRows][kPanels] = {};
};

/// Runs a dot product of kProducts multiply-adds on registers alone, and counts the operations.
template <class Dot, int kChains, int kProducts>
double spin(int64_t rounds) {
  typename Dot::Vec sums[kChains] = {};
  auto operand = sums[0] + 1;
  for (int64_t round = 0; round < rounds; ++round) {
    NIBBLAS_UNROLL
    for (auto& sum : sums) {
      Dot::hide(operand);
      Dot::dot(sum, operand, operand);
      Dot::hide(sum);
    }
  }
  return 2.0 * kProducts * kChains * static_cast<double>(rounds);
}

template <class Dot>
class ExactKernelFor {
 public:
  static constexpr ExactKernel make() {
    const auto multiply = [](const MicroTile& tile, int blocks, int32_t* sums, Prefetch& prefetch,
                             const double* next) {
      (tile.panels == 3   ? multiply_panels<3>
       : tile.panels == 2 ? multiply_panels<2>
                          : multiply_panels<1>)(tile, blocks, sums, prefetch, next);
    };
    const auto block_dots = [](const MicroTile& tile, int first, int blocks, int32_t* to) {
      (tile.panels == 3 ? dots<3> : tile.panels == 2 ? dots<2> : dots<1>)(tile, first, blocks, to);
    };
    return {Dot::kPaired, Dot::kBias, multiply, block_dots,
            spin<Dot, Dot::kRows * kMicroPanels, sizeof(Vec)>};
  }

 private:
  using Vec = typename Dot::Vec;
  static constexpr int kUnitBlocks = Dot::kPaired ? 2 : 1;
  static constexpr int kShortRows = Dot::kHeldRows > 0 ? Dot::kHeldRows : Dot::kRows;

  /// What is fetched while a micro-tile is multiplied.
  struct Ahead {
    Prefetch operands;
    const char* sums;

    /// One register tile's share of a unit. Four lines a block fetch the sums in 24 blocks.
    template <int kRows>
    [[gnu::always_inline]] void step(int64_t part) {
      constexpr int kBytes = 4 * kUnitBlocks * sizeof(Vec) * kRows / kPanelRows;
      for (int at = 0; at < kBytes; at += 64) __builtin_prefetch(sums + at, 1, 2);
      sums += kBytes;
      operands.advance(part);
    }
  };

  template <int kPanels>
  static void multiply_panels(const MicroTile& micro, int blocks, int32_t* sums, Prefetch& prefetch,
                              const double* next) {
    Ahead ahead{prefetch, reinterpret_cast<const char*>(next)};
    if constexpr (Dot::kPaired) {
      using Tile = RegisterTile<Dot, Dot::kRows, kPanels>;
      Tile::for_each(micro, [&](Tile tile) { tile.clear(sums); });
      for (int first = 0; 2 * first < blocks; first += 64) {
        add_shifted<kPanels>(micro, first, lowest_bits((blocks + 1) / 2 - first), sums, ahead);
      }
    } else {
      alignas(64) uint32_t corrections[kMicroColumns];
      sum_folded_corrections<kPanels>(micro, blocks, corrections);
      const auto folded = micro.rows <= kShortRows ? add_folded<kShortRows, kPanels>
                                                   : add_folded<Dot::kRows, kPanels>;
      for (int first = 0; first < blocks; first += Dot::kRunBlocks) {
        const uint64_t all = lowest_bits(blocks - first) & lowest_bits(Dot::kRunBlocks);
        const uint64_t shifted = micro.shifted.words[first / 64] >> first % 64 & all;
        folded(micro, first, all & ~shifted, first == 0 ? corrections : nullptr, sums, ahead);
        if (shifted != 0) add_shifted<kPanels>(micro, first, shifted, sums, ahead);
      }
    }
    prefetch = ahead.operands;
  }

  static uint64_t lowest_bits(int count) {
    return count < 64 ? (uint64_t{1} << count) - 1 : ~uint64_t{0};
  }

  template <int kPanels>
  static void sum_folded_corrections(const MicroTile& micro, int blocks, uint32_t* to) {
    for (int column = 0; column < kPanels * kPanelRows; column += sizeof(Vec) / 4) {
      const Int8Panel& b = micro.b[column / kPanelRows];
      const auto at = [&](const uint32_t* line) {
        return *reinterpret_cast<const Vec*>(line + column % kPanelRows);
      };
      Vec sum = at(b.total_correction);
      for (int64_t first = 0; first < blocks; first += 64) {
        for (uint64_t left = micro.shifted.words[first / 64]; left != 0; left &= left - 1) {
          sum -= at(b.terms + (2 * (first + __builtin_ctzll(left)) + 1) * kPanelRows);
        }
      }
      *reinterpret_cast<Vec*>(to + column) = sum;
    }
  }

  // These two take a set of units, counted from `first`. The micro-tile comes by value, so that
  // stores cannot alias its pointers.

  template <int kRows, int kPanels>
  [[gnu::noinline]] static void add_folded(const MicroTile micro, int first, uint64_t units,
                                           const uint32_t* start, int32_t* sums, Ahead& shared) {
    using Tile = RegisterTile<Dot, kRows, kPanels>;
    Ahead ahead = shared;
    const int64_t part = ahead.operands.steps(kUnitBlocks, Tile::count(micro));
    Tile::for_each(micro, [&](Tile tile) {
      start != nullptr ? tile.start_with(start) : tile.load(sums);
      for (uint64_t left = units; left != 0; left &= left - 1) {
        tile.multiply(first + __builtin_ctzll(left));
        ahead.template step<kRows>(part);
      }
      tile.store(sums);
    });
    shared = ahead;
  }

  template <int kPanels>
  [[gnu::noinline]] static void add_shifted(const MicroTile micro, int first, uint64_t units,
                                            int32_t* sums, Ahead& shared) {
    using Tile = RegisterTile<Dot, kShortRows, kPanels>;
    Ahead ahead = shared;
    const int64_t part = ahead.operands.steps(kUnitBlocks, Tile::count(micro));
    const auto add_lowest = [&](Tile& tile, uint64_t left, auto& to) NIBBLAS_INLINE {
      const int unit = first + __builtin_ctzll(left);
      ahead.template step<kShortRows>(part);
      tile.start_with_correction(unit);
      tile.multiply(unit);
      tile.add_scaled_to(unit, to);
    };
    if constexpr (Dot::kHeldRows > 0) {
      Tile::for_each(micro, [&](Tile tile) {
        Tile totals = tile;
        totals.load(sums);
        for (uint64_t left = units; left != 0; left &= left - 1) add_lowest(tile, left, totals);
        totals.store(sums);
      });
    } else {
      for (uint64_t left = units; left != 0; left &= left - 1) {
        Tile::for_each(micro, [&](Tile tile) { add_lowest(tile, left, sums); });
      }
    }
    shared = ahead;
  }

  template <int kPanels>
  static void dots(const MicroTile micro, int first, int blocks, int32_t* to) {
    using Tile = RegisterTile<Dot, Dot::kRows, kPanels>;
    for (int block = first; block < first + blocks; block += kUnitBlocks) {
      Tile::for_each(micro, [&](Tile tile) {
        tile.start_with_correction(block / kUnitBlocks);
        tile.multiply(block / kUnitBlocks);
        if constexpr (Dot::kPaired) {
          tile.store_halves(to);
        } else {
          tile.store(to);
        }
      });
      to += kUnitBlocks * kMicroElements;
    }
  }
};

/// A `step` for instruction sets that broadcast each row's word from memory. With only kHeld
/// registers for B, `Dot` provides dot_from_memory for the last vector.
template <class Dot, int kHeld = kMicroPanels, class Vec, int kRows, int kPanels>
[[gnu::always_inline]] inline void broadcast_step(Vec (&sums)[kRows][kPanels], const auto* a,
                                                  const Vec* (&b)[kPanels]) {
  Vec held[kPanels];
  NIBBLAS_UNROLL
  for (int panel = 0; panel < kPanels && panel < kHeld; ++panel) {
    held[panel] = *b[panel];
    Dot::hide(held[panel]);
  }
  NIBBLAS_UNROLL
  for (int row = 0; row < kRows; ++row) {
    Vec word = Dot::broadcast(a + row);
    Dot::hide(word);
    NIBBLAS_UNROLL
    for (int panel = 0; panel < kPanels && panel < kHeld; ++panel) {
      Vec sum = sums[row][panel];  // GCC leaves an array in memory if assembly writes to it
      Dot::dot(sum, word, held[panel]);
      sums[row][panel] = sum;
    }
    if constexpr (kHeld < kPanels) Dot::dot_from_memory(sums[row][kHeld], word, *b[kHeld]);
  }
}

}  // namespace nibblas
