// One output tile. For each K panel, B's part is expanded to int8 and stays in level 2, while A's
// part goes by in strips of 16 rows, each expanded just before use. Only 4-bit data comes from
// memory.
//
// Each micro-tile takes the fastest tier that is exact for it (tiers.h), and K panels add up in
// float64. That is exact too unless the scales lie very far apart; then the few sums whose rounding
// the error bound leaves open are redone in wide integers.

#include "matmul/exact/tile.h"

#include <algorithm>
#include <bit>

#include "matmul/epilogue.h"
#include "matmul/exact/operands.h"
#include "matmul/exact/redo.h"

namespace nibblas {
namespace {

class ExactTile {
 public:
  ExactTile(const Problem& problem, const Task& task, Isa isa, const ExactScratch& scratch,
            SpanTimer& timer)
      : operands_(problem, isa),
        epilogue_(problem.epilogue),
        depth_(problem.k()),
        rows_(task.rows),
        columns_(task.columns),
        scratch_(scratch),
        timer_(timer),
        b_panels_(ceil_div(columns_.size, kPanelRows)),
        pitch_(b_panels_ * kPanelRows) {}

  void run() {
    load_bias(epilogue_, columns_, scratch_.bias);
    if (depth_ == 0) std::fill_n(scratch_.strip, kPanelRows * pitch_, 0.0F);
    int64_t index = 0;
    do {
      blocks_ = operands_.blocks.piece(index++, scratch_.panel_blocks);
      multiply_k_panel();
    } while (!is_last_panel());
  }

 private:
  bool is_first_panel() const { return blocks_.begin == 0; }
  bool is_last_panel() const { return blocks_.end() == operands_.blocks.size; }
  int block_count() const { return static_cast<int>(blocks_.size); }

  void multiply_k_panel() {
    const PackedPanels b = operands_.b.slab(operands_.isa, columns_, blocks_, scratch_.b.packed);
    for (int64_t panel = 0; panel < b_panels_; ++panel) {
      operands_.expand_b(b.from(panel, 0), block_count(), scratch_.b.expanded[panel]);
      scratch_.b.history[panel].extend(scratch_.b.expanded[panel], is_first_panel());
    }
    timer_.lap(Stage::pack, "b");

    const PackedPanels a = operands_.a.slab(operands_.isa, rows_, blocks_, scratch_.a.packed);
    for (int64_t strip = 0; strip * kPanelRows < rows_.size; ++strip) {
      operands_.expand_a(a.from(strip, 0), block_count(), *scratch_.a.expanded);
      scratch_.a.history[strip].extend(*scratch_.a.expanded, is_first_panel());
      timer_.lap(Stage::pack, "a");
      const bool is_last_strip = (strip + 1) * kPanelRows >= rows_.size;
      if (depth_ > 0) multiply_strip(strip, a.from(is_last_strip ? strip : strip + 1, 0));
      if (is_last_panel()) {
        run_epilogue(operands_.isa, epilogue_, rows_.piece(strip, kPanelRows), columns_,
                     scratch_.strip, pitch_, scratch_.bias);
        timer_.lap(Stage::store, "epilogue");
      }
    }
  }

  void multiply_strip(int64_t strip, const PackedPanels& next_a) {
    const int64_t groups = ceil_div(b_panels_, kMicroPanels);
    const Range next_blocks{0, blocks_.size};
    Tier slowest = Tier::folded;
    for (int64_t group = 0; group < groups; ++group) {
      prefetch(next_a, next_blocks.piece(group, ceil_div(blocks_.size, groups)));
      const int64_t slot = is_first_panel() && is_last_panel() ? 0 : strip * groups + group;
      const Range panels = Range{0, b_panels_}.piece(group, kMicroPanels);
      slowest = std::max(slowest, multiply_micro_tile(strip, panels, slot));
    }
    timer_.lap(Stage::multiply, name(slowest));
  }

  static void prefetch(const PackedPanels& panel, Range blocks) {
    for (int64_t block = blocks.begin; block < blocks.end(); ++block) {
      const PackedPanels part = panel.from(0, block);
      for (int at = 0; at < kPackedBlockBytes; at += kCacheLine)
        __builtin_prefetch(part.codes + at, 0, 2);
      if (block % (kCacheLine / kPanelRows) == 0) __builtin_prefetch(part.scales, 0, 2);
    }
  }

  Tier multiply_micro_tile(int64_t strip, Range panels, int64_t slot) {
    const ExpandedPanel& a = *scratch_.a.expanded;
    const ExpandedPanel* b = scratch_.b.expanded + panels.begin;
    const auto rows = static_cast<int>(rows_.piece(strip, kPanelRows).size);
    MicroTile tile{a.int8, {}, rows, static_cast<int>(panels.size)};
    ScaledDots terms{scratch_.dots, 1, a.lowest, {}, operands_.exponent};
    RowBounds b_bounds;
    for (int i = 0; i < tile.panels; ++i) {
      tile.b[i] = b[i].int8;
      terms.b_scales[i] = b[i].lowest;
      b_bounds = b_bounds.merged(b[i].bounds);
    }

    MicroSums sums{scratch_.sums + slot * kMicroElements, nullptr, rows, tile.panels};
    if (is_first_panel()) scratch_.has_squares[slot] = false;
    const Int8Kernel& kernel = operands_.kernel;
    const Tier tier = choose_tier(a.bounds, b_bounds, depth_, kernel.paired);
    if (tier == Tier::wide) {
      sums.squares = squares_of(slot);
      add_block_by_block(tile, b, sums);
    } else {
      const auto multiply = tier == Tier::folded ? kernel.folded : kernel.shifted;
      multiply(tile, block_count(), scratch_.dots, sums.sums);
      accumulate(operands_.isa, terms, is_first_panel(), sums);
    }
    if (is_last_panel()) round(sums, strip, panels, fits_float64(a.bounds, b_bounds, depth_));
    return tier;
  }

  double* squares_of(int64_t slot) {
    double* squares = scratch_.squares + slot * kMicroElements;
    if (!is_first_panel() && !scratch_.has_squares[slot]) std::fill_n(squares, kMicroElements, 0.0);
    scratch_.has_squares[slot] = true;
    return squares;
  }

  void add_block_by_block(const MicroTile& tile, const ExpandedPanel* b, const MicroSums& sums) {
    for (int first = 0; first < block_count(); first += kWideBlocks) {
      const int count = std::min(kWideBlocks, block_count() - first);
      const int offset = first * kPanelRows;
      ScaledDots terms{
          scratch_.dots, count, scratch_.a.expanded->scales + offset, {}, operands_.exponent};
      for (int i = 0; i < tile.panels; ++i) terms.b_scales[i] = b[i].scales + offset;
      operands_.kernel.block_dots(tile, first, count, scratch_.dots);
      accumulate(operands_.isa, terms, is_first_panel() && first == 0, sums);
    }
  }

  /// Rounds a finished micro-tile into the float32 strip.
  void round(const MicroSums& sums, int64_t strip, Range panels, bool is_exact) {
    round_to_float(operands_.isa, sums, scratch_.strip + panels.begin * kPanelRows, pitch_);
    uint16_t open[kMicroPanels][kPanelRows] = {};
    if (!is_exact) find_open_sums(operands_.isa, sums, operands_.blocks.size, open);

    const Range rows = rows_.piece(strip, kPanelRows);
    for (int64_t panel = panels.begin; panel < panels.end(); ++panel) {
      float* out = scratch_.strip + panel * kPanelRows;
      if (!is_exact) {
        redo_sums(operands_, rows, columns_.piece(panel, kPanelRows), open[panel - panels.begin],
                  scratch_, out, pitch_);
      }
      spread_nans(scratch_.a.history[strip].nan_rows, scratch_.b.history[panel].nan_rows, out);
    }
  }

  void spread_nans(unsigned rows, unsigned columns, float* out) const {
    if ((rows | columns) == 0) return;
    for (int row = 0; row < kPanelRows; ++row) {
      for (int column = 0; column < kPanelRows; ++column) {
        if (((rows >> row | columns >> column) & 1) != 0) {
          out[row * pitch_ + column] = std::bit_cast<float>(kFloat32NaN);
        }
      }
    }
  }

  const ExactOperands operands_;
  const Epilogue& epilogue_;
  const int64_t depth_;
  const Range rows_;
  const Range columns_;
  const ExactScratch& scratch_;
  SpanTimer& timer_;
  const int64_t b_panels_;
  const int64_t pitch_;  // of the float32 strip
  Range blocks_;         // the current K panel
};

}  // namespace

void multiply_exact_tile(const Problem& problem, const Task& task, Isa isa,
                         const ExactScratch& scratch, SpanTimer& timer) {
  ExactTile(problem, task, isa, scratch, timer).run();
}

}  // namespace nibblas
