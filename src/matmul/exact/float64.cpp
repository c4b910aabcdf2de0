// Exact sums for any pair. Every value and every product is exact in float64, so only the additions
// round. Where the rows' sizes show that none did, or that the error cannot change the float32
// result, that is the answer. The few other sums are redone in wide integers.

#include <algorithm>
#include <cmath>

#include "matmul/exact/accumulate.h"
#include "matmul/exact/redo.h"
#include "matmul/exact/wide_sum.h"
#include "matmul/kernel_table.h"
#include "matmul/method.h"
#include "matmul/values.h"

namespace nibblas {
namespace {

constexpr int64_t kBlockValues = int64_t{kBlock} * kPanelRows;
constexpr int64_t kRedoBlocks = 4;

class Operand64 {
 public:
  Operand64(const Source& source, Isa isa, int64_t blocks, int64_t slots, int64_t panels,
            Arena& arena)
      : source_(source),
        isa_(isa),
        expand_(double_expander(isa, source.matrix)),
        pitch_(blocks * kBlockValues + kCacheLine / sizeof(double)),
        values_(arena.take<double>(slots * pitch_)),
        sizes_(arena.take<RowSizes>(panels)),
        redo_packed_(PackedPanels::take(arena, source.matrix, kPanelRows, kRedoBlocks)),
        redo_values_(arena.take<double>(kRedoBlocks * kBlockValues)) {}

  void expand(const PackedPanels& from, KPanel depth, Place to) const {
    if (depth.first) sizes_[to.panel].clear();
    expand_(source_.matrix, from, depth.blocks, values_ + to.slot * pitch_, sizes_[to.panel]);
  }

  /// [k][16 rows]
  const double* expand_again(Range rows, Range blocks) const {
    RowSizes unused{};
    expand_(source_.matrix, source_.slab(isa_, {}, rows, blocks, redo_packed_),
            static_cast<int>(blocks.size), redo_values_, unused);
    return redo_values_;
  }

  const uint8_t* slot(int64_t index) const {
    return reinterpret_cast<const uint8_t*>(values_ + index * pitch_);
  }
  int64_t pitch_bytes() const { return pitch_ * static_cast<int64_t>(sizeof(double)); }
  const RowSizes& sizes(int64_t panel) const { return sizes_[panel]; }

 private:
  const Source& source_;
  Isa isa_;
  ExpandDoubles expand_;
  int64_t pitch_;
  double* values_;
  RowSizes* sizes_;
  PackedPanels redo_packed_;
  double* redo_values_;
};

class Float64Method final : public Method {
 public:
  Float64Method(const Problem& problem, Isa isa, const Capacity& room, Arena& arena)
      : isa_(isa),
        kernel_(kernels_for(isa).floats.float64),
        run_(run_length(isa, Compute::float64, problem.a.matrix, problem.b.matrix)),
        blocks_{0, blocks_of(problem.a.matrix)},
        a_(problem.a, isa, room.blocks, room.a_slots, room.a_panels, arena),
        b_(problem.b, isa, room.blocks, room.b_slots, room.b_panels, arena),
        sums_(arena.take<double>(room.sums * kMicroElements)),
        squares_(arena.take<double>(kMicroElements)),
        wide_sums_(arena.take<WideSum>(int64_t{kPanelRows} * kPanelRows)) {}

  void expand(Side side, const PackedPanels& from, KPanel depth, Place to) override {
    (side == Side::left ? a_ : b_).expand(from, depth, to);
  }

  void multiply(const MicroTask& task, KPanel depth, Prefetch& prefetch) override {
    double* sums = sums_ + task.sums * kMicroElements;
    kernel_.multiply({a_.slot(task.a.slot), b_.slot(task.b.slot), b_.pitch_bytes(),
                      task.row_count(), task.panel_count(), depth.length, run_},
                     {earlier_sums(sums, task, depth), sums, kMicroColumns}, prefetch);
    if (depth.last) round(task);
  }

  std::string_view take_name() override { return describe(Compute::float64).name; }

 private:
  void round(const MicroTask& task) const {
    const MicroSums sums{sums_ + task.sums * kMicroElements, squares_, task.row_count(),
                         task.panel_count()};
    round_to_float(isa_, sums, task.out, task.pitch);
    if (!bound_inexact_sums(task)) return;

    // A product passes through this many additions, each of which errs by 2^-53 of at most the
    // product of the norms. find_open_sums allows 2^-51 times the root of what it is given.
    const auto additions = static_cast<double>(run_ + ceil_div(blocks_.size * kBlock, run_));
    redo_open_sums(isa_, sums, additions * additions / 8, task, wide_sums_,
                   WideSum::kDoubleExponent,
                   [&](const OpenCells& cells, Range columns) { redo(cells, task.rows, columns); });
  }

  /// Sets each sum's squared product of norms, or 0 where it needs no check. Returns whether any
  /// does. A sum is exact if that product is under 2^53 of the product of the units.
  bool bound_inexact_sums(const MicroTask& task) const {
    const RowSizes& a = a_.sizes(task.a.panel);
    bool any = false;
    for (int panel = 0; panel < task.panel_count(); ++panel) {
      const RowSizes& b = b_.sizes(task.b.panel + panel);
      for (int row = 0; row < task.rows.size; ++row) {
        double* to = squares_ + row * kMicroColumns + panel * kPanelRows;
        for (int column = 0; column < kPanelRows; ++column) {
          const double squares = a.squares[row] * b.squares[column];
          const double unit = a.unit[row] * b.unit[column];
          const bool may_round = squares > 0x1p105 * unit * unit && std::isfinite(squares);
          to[column] = may_round ? squares : 0;
          any |= may_round;
        }
      }
    }
    return any;
  }

  void redo(const OpenCells& cells, Range rows, Range columns) const {
    for (int64_t index = 0; index * kRedoBlocks < blocks_.size; ++index) {
      const Range blocks = blocks_.piece(index, kRedoBlocks);
      const double* a = a_.expand_again(rows, blocks);
      const double* b = b_.expand_again(columns, blocks);
      cells.for_each([&](int row, int column, WideSum& sum) {
        for (int64_t at = 0; at < blocks.size * kBlockValues; at += kPanelRows) {
          sum.add(a[at + row] * b[at + column]);
        }
      });
    }
  }

  Isa isa_;
  const RunKernel& kernel_;
  int run_;
  Range blocks_;
  Operand64 a_;
  Operand64 b_;
  double* sums_;
  double* squares_;
  WideSum* wide_sums_;
};

}  // namespace

std::unique_ptr<Method> make_float64_method(const Problem& problem, Isa isa,
                                            const Capacity& capacity, Arena& arena) {
  return std::make_unique<Float64Method>(problem, isa, capacity, arena);
}

}  // namespace nibblas
