// The exact MXFP4 kernel, over the layout in exact_kernel.h, for any instruction set. `Dot`
// provides:
//
//   Vec                       a vector of uint32
//   kRows                     rows of the register tile, which is one vector of each B panel wide
//   kPaired, kBias            as in ExactKernel
//   kRunBlocks                if not paired: how many blocks of a micro-tile fit level 1 together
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

template <class Dot, int kPanels>
class RegisterTile {
 public:
  using Vec = typename Dot::Vec;
  static constexpr int kLanes = sizeof(Vec) / 4;
  static constexpr int kUnitLines = Dot::kPaired ? 16 : 8;
  static_assert(kPanelRows % kLanes == 0 && kPanelRows % Dot::kRows == 0);

  /// Calls visit(tile) for each register tile of the micro-tile.
  template <class Visit>
  [[gnu::always_inline]] static void for_each(const MicroTile& micro, Visit visit) {
    for (int lane = 0; lane < kPanelRows; lane += kLanes) {
      for (int row = 0; row < micro.rows; row += Dot::kRows) visit(RegisterTile(micro, row, lane));
    }
  }

  [[gnu::always_inline]] void start_with_correction(int unit) {
    each([&](int, int panel, Vec& sum) { sum = b_term(panel, 2 * unit + 1); });
  }

  [[gnu::always_inline]] void start_with_total_correction() {
    each([&](int, int panel, Vec& sum) { sum = at(micro_.b[panel].total_correction + lane_); });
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

  [[gnu::always_inline]] void add_scaled_to(int unit, int32_t* to) {
    const uint32_t* a_factors = micro_.a.terms + int64_t{unit} * 2 * kPanelRows + row_;
    Vec b_factors[kPanels];
    NIBBLAS_UNROLL
    for (int panel = 0; panel < kPanels; ++panel) b_factors[panel] = b_term(panel, 2 * unit);
    NIBBLAS_UNROLL
    for (int row = 0; row < Dot::kRows; ++row) {
      Vec a_factor = Dot::broadcast(a_factors + row);
      Dot::hide(a_factor);  // a shift by a vector is cheaper than one by a scalar
      NIBBLAS_UNROLL
      for (int panel = 0; panel < kPanels; ++panel) {
        if constexpr (Dot::kPaired) {
          slot(to, row, panel) += Dot::widen(sums_[row][panel], a_factor, b_factors[panel]);
        } else {
          slot(to, row, panel) += sums_[row][panel] << a_factor << b_factors[panel];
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

  template <class Visit>
  [[gnu::always_inline]] void each(Visit visit) {
    NIBBLAS_UNROLL
    for (int row = 0; row < Dot::kRows; ++row) {
      NIBBLAS_UNROLL
      for (int panel = 0; panel < kPanels; ++panel) visit(row, panel, sums_[row][panel]);
    }
  }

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

  Vec& slot(int32_t* micro_tile, int row, int panel) const {
    int32_t* corner = micro_tile + row_ * kMicroColumns + lane_;
    return *reinterpret_cast<Vec*>(corner + row * kMicroColumns + panel * kPanelRows);
  }

  const MicroTile& micro_;
  int64_t row_;
  int64_t lane_;
  Vec sums_[Dot::kRows][kPanels];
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
    ExactKernel kernel{Dot::kPaired, Dot::kBias, nullptr,
                       nullptr,      nullptr,    spin<Dot, Dot::kRows * kMicroPanels, sizeof(Vec)>};
    if constexpr (!Dot::kPaired) {
      kernel.folded = [](const MicroTile& tile, int blocks, int32_t* sums, const double* next) {
        (tile.panels == 3   ? folded<3>
         : tile.panels == 2 ? folded<2>
                            : folded<1>)(tile, blocks, sums, next);
      };
    }
    kernel.shifted = [](const MicroTile& tile, int blocks, int32_t* sums, const double* next) {
      (tile.panels == 3   ? shifted<3>
       : tile.panels == 2 ? shifted<2>
                          : shifted<1>)(tile, blocks, sums, next);
    };
    kernel.block_dots = [](const MicroTile& tile, int first, int blocks, int32_t* to) {
      (tile.panels == 3 ? dots<3> : tile.panels == 2 ? dots<2> : dots<1>)(tile, first, blocks, to);
    };
    return kernel;
  }

 private:
  using Vec = typename Dot::Vec;
  static constexpr int kUnitBlocks = Dot::kPaired ? 2 : 1;

  /// One register tile's share of four lines a block, which fetches a micro-tile in 24 blocks.
  static void prefetch_some(const char*& next) {
    constexpr int kTiles = kPanelRows / Dot::kRows * (64 / sizeof(Vec));
    constexpr int kBytes = 4 * 64 * kUnitBlocks / kTiles;
    for (int at = 0; at < kBytes; at += 64) __builtin_prefetch(next + at, 1, 2);
    next += kBytes;
  }

  // The micro-tile comes by value, so that stores cannot alias its pointers.
  template <int kPanels>
  static void folded(const MicroTile micro, int blocks, int32_t* sums, const double* prefetch) {
    using Tile = RegisterTile<Dot, kPanels>;
    const char* next = reinterpret_cast<const char*>(prefetch);
    for (int first = 0; first < blocks; first += Dot::kRunBlocks) {
      const int end = first + Dot::kRunBlocks < blocks ? first + Dot::kRunBlocks : blocks;
      Tile::for_each(micro, [&](Tile tile) {
        if (first == 0) {
          tile.start_with_total_correction();
        } else {
          tile.load(sums);
        }
        for (int block = first; block < end; ++block) {
          tile.multiply(block);
          prefetch_some(next);
        }
        tile.store(sums);
      });
    }
  }

  template <int kPanels>
  static void shifted(const MicroTile micro, int blocks, int32_t* sums, const double* prefetch) {
    using Tile = RegisterTile<Dot, kPanels>;
    const char* next = reinterpret_cast<const char*>(prefetch);
    Tile::for_each(micro, [&](Tile tile) { tile.clear(sums); });
    for (int unit = 0; unit * kUnitBlocks < blocks; ++unit) {
      Tile::for_each(micro, [&](Tile tile) {
        prefetch_some(next);
        tile.start_with_correction(unit);
        tile.multiply(unit);
        tile.add_scaled_to(unit, sums);
      });
    }
  }

  template <int kPanels>
  static void dots(const MicroTile micro, int first, int blocks, int32_t* to) {
    using Tile = RegisterTile<Dot, kPanels>;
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
      Dot::dot(sums[row][panel], word, held[panel]);
    }
    if constexpr (kHeld < kPanels) Dot::dot_from_memory(sums[row][kHeld], word, *b[kHeld]);
  }
}

}  // namespace nibblas
