#include "dist/producer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/integer.h"
#include "formats/scale_layout.h"
#include "matmul/geometry.h"
#include "nibblas/dist/rounds.h"

namespace nibblas::dist {
namespace {

/// Shorter bands spend over a tenth of their time on expanding b again.
constexpr int64_t kShortestBand = 256;

/// Of any two results for one `step`, the larger suits both operands.
int64_t step_of(const Operand& operand, int64_t step) {
  const auto* blocks = std::get_if<BlockView>(&operand);
  if (blocks == nullptr) return step;
  return std::lcm<int64_t>(step, scale_group(blocks->format, blocks->layout).rows);
}

int64_t largest(const Window& window, Term term) {
  int64_t value = 0;
  for (int rank = 0; rank < window.size(); ++rank) value = std::max(value, window.told(term, rank));
  return value;
}

}  // namespace

Rect Grid::operator[](int round) const {
  if (round >= rounds()) return {};
  if (rounds() == 1) return {{0, rows}, {0, columns}};
  return {shard(rows, row_bands, round / column_bands, row_step),
          shard(columns, column_bands, round % column_bands, column_step)};
}

Producer::Producer(Terms& terms, const Operand& a, const Product& product, DType dtype, int rounds)
    : a_(a),
      product_(product),
      dtype_(dtype),
      rounds_(terms, rounds, product.rows(), product.columns(), product.depth()),
      row_step_(terms.tell(step_of(a, kRowStep))),
      column_step_(terms.tell(step_of(product.b(), kColumnStep))) {
  terms.reserve(dtype, product.rows(), product.columns());
}

Grid Producer::grid(const Window& window, int64_t rows, int64_t fewest_rounds) const {
  const int64_t columns = product_.columns();
  Grid grid{rows, columns, largest(window, row_step_), largest(window, column_step_)};
  int64_t rounds = rounds_.agreed(window, kMaxRounds);
  if (rounds_.is_chosen()) rounds = std::clamp<int64_t>(fewest_rounds, rounds, kMaxRounds);
  if (rounds == 1 || rows == 0 || columns == 0) return grid;

  // Each band of one operand packs the other again, which costs least with square rectangles.
  const auto square = std::lround(std::sqrt(static_cast<double>(rounds * rows) / columns));
  const int64_t free_bands = std::clamp<int64_t>(std::min(square, rows / kTileRows), 1, rounds);
  const int64_t column_bands = std::min(rounds / free_bands, ceil_div(columns, grid.column_step));
  const int64_t most = rounds_.is_chosen() ? rows / kShortestBand : ceil_div(rows, grid.row_step);
  grid.column_bands = static_cast<int>(column_bands);
  grid.row_bands = static_cast<int>(std::clamp<int64_t>(most, 1, rounds / column_bands));
  return grid;
}

void Producer::expect(Window& window, int source, const Grid& grid, const Needs& needs) const {
  for (int round = 0; round < grid.rounds(); ++round) {
    const Rect part = needs(window.rank(), round, grid[round]);
    window.expect(source, round, dtype_, part.rows.size(), part.columns.size());
  }
}

bool Producer::can_multiply_apart(const Interval& columns) const {
  if (columns.size() == product_.columns()) return true;
  // Another matmul packs a again, which costs as much as copying about K / 4 columns.
  const int64_t step = step_of(product_.b(), kPanelRows);
  return 4 * columns.size() >= product_.depth() && columns.begin % step == 0 &&
         (columns.end % step == 0 || columns.end == product_.columns());
}

void Producer::multiply(const Rect& rect, const MutableTensorView& out, const Context& context,
                        const MutableTensorView* copy) const {
  if (rect.empty()) return;
  const Operand a = rect.rows.size() == product_.rows() ? a_ : slice_of(a_, 0, rect.rows);
  product_.multiply(a, rect, out, context, copy);
}

void Producer::run(Window& window, int round, const Rect& rect, const Needs& needs,
                   const MutableTensorView* copy) const {
  if (rect.empty()) return;
  const MutableTensorView result = window.allocate(dtype_, rect.rows.size(), rect.columns.size());
  multiply(rect, result, window.context(), copy);
  for (int i = 1; i <= window.size(); ++i) {
    const int reader = (window.rank() + i) % window.size();
    const Rect part = needs(reader, round, rect).from(rect.rows.begin, rect.columns.begin);
    window.publish(reader, round, part_of(result, part));
  }
}

int first_round(const Window& window, const Grid& grid, const Needs& needs) {
  const int next = (window.rank() + 1) % window.size();
  for (int round = 0; round < grid.rounds(); ++round) {
    if (!needs(next, round, grid[round]).empty()) return round;
  }
  return 0;
}

}  // namespace nibblas::dist
