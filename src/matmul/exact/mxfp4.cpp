// MXFP4 x MXFP4 on int8 kernels. Each micro-tile takes the fastest tier that is exact for it
// (tiers.h), and K panels add up in float64. That is exact too unless the scales lie very far
// apart; then the few sums whose rounding the error bound leaves open are redone in wide integers.

#include <algorithm>
#include <utility>

#include "matmul/exact/accumulate.h"
#include "matmul/exact/expand.h"
#include "matmul/exact/redo.h"
#include "matmul/kernel_table.h"
#include "matmul/method.h"

namespace nibblas {
namespace {

/// The range of 16 rows' scales over the K panels so far.
struct PanelHistory {
  uint8_t lowest[kPanelRows];
  uint8_t highest[kPanelRows];

  /// Takes in the next K panel, and sets its running span.
  void extend(ExpandedPanel& panel, bool first) {
    PanelHistory next;
    uint8_t span = 0;
    for (int row = 0; row < kPanelRows; ++row) {
      next.lowest[row] = std::min(panel.lowest[row], first ? kNoScale : lowest[row]);
      next.highest[row] = std::max(panel.highest[row], first ? uint8_t{0} : highest[row]);
      span =
          std::max<uint8_t>(span, std::max(next.highest[row], next.lowest[row]) - next.lowest[row]);
    }
    *this = next;
    panel.bounds.running_span = span;
  }
};

class Mxfp4Operand {
 public:
  Mxfp4Operand(const Source& source, Side side, Isa isa, int64_t blocks, int64_t slots,
               int64_t panels, Arena& arena)
      : source_(source),
        isa_(isa),
        expand_(isa, kernels_for(isa).integers.exact, source.matrix.format->element, side),
        slots_(arena.take<ExpandedPanel>(slots)),
        history_(arena.take<PanelHistory>(panels)),
        redo_packed_(PackedPanels::take(arena, source.matrix, kPanelRows, blocks)),
        redo_panel_(ExpandedPanel::take(arena, blocks)) {
    for (int64_t i = 0; i < slots; ++i) {
      const ExpandedPanel panel = ExpandedPanel::take(arena, blocks);
      if (slots_ != nullptr) slots_[i] = panel;
    }
  }

  void expand(const PackedPanels& from, KPanel depth, Place to) const {
    expand_(from, depth.blocks, slots_[to.slot]);
    history_[to.panel].extend(slots_[to.slot], depth.first);
  }

  const ExpandedPanel& expand_again(Range rows, Range blocks) {
    expand_(source_.slab(isa_, {}, rows, blocks, redo_packed_), static_cast<int>(blocks.size),
            redo_panel_);
    return redo_panel_;
  }

  const ExpandedPanel* slot(int64_t index) const { return slots_ + index; }
  int unit_exponent() const { return source_.matrix.format->element.unit_exponent() - kE8M0Bias; }

 private:
  const Source& source_;
  Isa isa_;
  Expander expand_;
  ExpandedPanel* slots_;
  PanelHistory* history_;
  PackedPanels redo_packed_;
  ExpandedPanel redo_panel_;
};

class Mxfp4Method final : public Method {
 public:
  Mxfp4Method(const Problem& problem, Isa isa, const Capacity& room, Arena& arena)
      : isa_(isa),
        kernel_(kernels_for(isa).integers.exact),
        depth_(problem.k()),
        panel_blocks_(room.blocks),
        a_(problem.a, Side::left, isa, room.blocks, room.a_slots, room.a_panels, arena),
        b_(problem.b, Side::right, isa, room.blocks, room.b_slots, room.b_panels, arena),
        exponent_(a_.unit_exponent() + b_.unit_exponent()),
        dots_(arena.take<int32_t>(int64_t{kWideBlocks} * kMicroElements)),
        has_squares_(arena.take<bool>(room.sums)),
        sums_(arena.take<double>(room.sums * kMicroElements)),
        squares_(arena.take<double>(room.sums * kMicroElements)),
        wide_sums_(arena.take<WideSum>(int64_t{kPanelRows} * kPanelRows)) {}

  void expand(Side side, const PackedPanels& from, KPanel depth, Place to) override {
    (side == Side::left ? a_ : b_).expand(from, depth, to);
  }

  void multiply(const MicroTask& task, KPanel depth, Prefetch& prefetch) override {
    const ExpandedPanel& a = *a_.slot(task.a.slot);
    const ExpandedPanel* b = b_.slot(task.b.slot);
    MicroTile tile{a.int8, {}, task.row_count(), task.panel_count(), a.shifted};
    ScaledDots terms{dots_, 1, a.lowest, {}, exponent_};
    RowBounds b_bounds;
    for (int i = 0; i < tile.panels; ++i) {
      tile.b[i] = b[i].int8;
      terms.b_scales[i] = b[i].lowest;
      b_bounds = b_bounds.merged(b[i].bounds);
      for (int word = 0; !b[i].bounds.folded && word * 64 < depth.blocks; ++word) {
        tile.shifted.words[word] |= b[i].shifted.words[word];
      }
    }

    MicroSums sums = sums_of(task);
    if (depth.first) has_squares_[task.sums] = false;
    const Tier tier = choose_tier(a.bounds, b_bounds, depth_, kernel_.paired);
    slowest_ = std::max(slowest_, tier);
    if (tier != Tier::wide) {
      sums.squares = nullptr;
      kernel_.multiply(tile, depth.blocks, dots_, prefetch, sums.sums);
      if (depth.last) return add_and_round(isa_, terms, depth.first, sums, task.out, task.pitch);
      return accumulate(isa_, terms, depth.first, sums);
    }

    if (!std::exchange(has_squares_[task.sums], true) && !depth.first) {
      std::fill_n(sums.squares, kMicroElements, 0.0);
    }
    prefetch.step(depth.blocks);
    add_block_by_block(tile, a, b, depth, sums);
    if (!depth.last) return;
    round_to_float(isa_, sums, task.out, task.pitch);
    if (fits_float64(a.bounds, b_bounds, depth_)) return;
    redo_open_sums(isa_, sums, static_cast<double>(ceil_div(depth_, kBlock)), task, wide_sums_,
                   exponent_,
                   [&](const OpenCells& cells, Range columns) { redo(cells, task.rows, columns); });
  }

  std::string_view take_name() override { return name(std::exchange(slowest_, Tier::folded)); }

 private:
  MicroSums sums_of(const MicroTask& task) const {
    const int64_t at = task.sums * kMicroElements;
    return {sums_ + at, squares_ + at, task.row_count(), task.panel_count()};
  }

  void add_block_by_block(const MicroTile& tile, const ExpandedPanel& a, const ExpandedPanel* b,
                          KPanel depth, const MicroSums& sums) const {
    for (int first = 0; first < depth.blocks; first += kWideBlocks) {
      const int count = std::min(kWideBlocks, depth.blocks - first);
      const int offset = first * kPanelRows;
      ScaledDots terms{dots_, count, a.scales + offset, {}, exponent_};
      for (int i = 0; i < tile.panels; ++i) terms.b_scales[i] = b[i].scales + offset;
      kernel_.block_dots(tile, first, count, dots_);
      accumulate(isa_, terms, depth.first && first == 0, sums);
    }
  }

  void redo(const OpenCells& cells, Range rows, Range columns) {
    const Range all{0, ceil_div(depth_, kBlock)};
    for (int64_t index = 0; index * panel_blocks_ < all.size; ++index) {
      const Range blocks = all.piece(index, panel_blocks_);
      const ExpandedPanel& a = a_.expand_again(rows, blocks);
      const ExpandedPanel& b = b_.expand_again(columns, blocks);
      const MicroTile tile{a.int8, {b.int8}, static_cast<int>(rows.size), 1};
      for (int first = 0; first < blocks.size; first += kWideBlocks) {
        const int count = std::min(kWideBlocks, static_cast<int>(blocks.size) - first);
        kernel_.block_dots(tile, first, count, dots_);
        cells.for_each([&](int row, int column, WideSum& sum) {
          for (int i = 0; i < count; ++i) {
            const int line = (first + i) * kPanelRows;
            sum.add(dots_[i * kMicroElements + row * kMicroColumns + column],
                    a.scales[line + row] + b.scales[line + column]);
          }
        });
      }
    }
  }

  Isa isa_;
  const ExactKernel& kernel_;
  int64_t depth_;
  int64_t panel_blocks_;
  Mxfp4Operand a_;
  Mxfp4Operand b_;
  int exponent_;       // a dot product of 1 under two scale bytes of 0 means 2^exponent
  int32_t* dots_;      // [kWideBlocks][16][48]
  bool* has_squares_;  // for each micro-tile
  double* sums_;
  double* squares_;
  WideSum* wide_sums_;
  Tier slowest_ = Tier::folded;
};

}  // namespace

std::unique_ptr<Method> make_mxfp4_method(const Problem& problem, Isa isa, const Capacity& capacity,
                                          Arena& arena) {
  return std::make_unique<Mxfp4Method>(problem, isa, capacity, arena);
}

}  // namespace nibblas
