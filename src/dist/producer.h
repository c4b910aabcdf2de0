// The first half of the operators that multiply before they communicate. A grid cuts the product
// into rectangles, one for each round. A round multiplies straight into the window, and publishes
// to each reader what it needs of that, under the round's flag.
#pragma once

#include <functional>

#include "dist/product.h"

namespace nibblas::dist {

struct Grid {
  int64_t rows;
  int64_t columns;
  int64_t row_step;
  int64_t column_step;
  int row_bands = 1;
  int column_bands = 1;

  int rounds() const { return row_bands * column_bands; }
  /// Empty past the last round.
  Rect operator[](int round) const;
};

/// What a reader needs of one round's rectangle.
using Needs = std::function<Rect(int reader, int round, const Rect& rect)>;

class Producer {
 public:
  /// States the terms that decide the grid, and reserves the window. `a` must outlive this.
  Producer(Terms& terms, const Operand& a, const Product& product, DType dtype, int rounds);

  /// The grid of any rank's product, if it has this many rows. It is the same on every rank. If
  /// the rounds are to be chosen, it aims at `fewest_rounds` even where no message travels.
  Grid grid(const Window& window, int64_t rows, int64_t fewest_rounds = 1) const;

  /// Expects this rank's needs of every round of a source's grid.
  void expect(Window& window, int source, const Grid& grid, const Needs& needs) const;

  /// Multiplies a round's rectangle, or some of its columns, and publishes that. `copy`, with
  /// contiguous rows, gets it too.
  void run(Window& window, int round, const Rect& rect, const Needs& needs,
           const MutableTensorView* copy = nullptr) const;

  /// Whether these columns are worth a matmul of their own, if that saves copying them.
  bool can_multiply_apart(const Interval& columns) const;
  void multiply(const Rect& rect, const MutableTensorView& out, const Context& context,
                const MutableTensorView* copy = nullptr) const;

 private:
  const Operand& a_;
  const Product& product_;
  DType dtype_;
  RoundCount rounds_;
  Term row_step_;
  Term column_step_;
};

/// The first round that the next rank needs. Starting there spreads the traffic over the ranks, and
/// leaves for last what this rank keeps.
int first_round(const Window& window, const Grid& grid, const Needs& needs);

}  // namespace nibblas::dist
