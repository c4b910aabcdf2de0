#include "matmul/tile_worker.h"

#include <tuple>

#include "matmul/epilogue.h"

namespace nibblas {
namespace {

constexpr Tiling kExactTiling{kPanelRows, kMicroColumns, 64};

}  // namespace

TileWorker::TileWorker(const Problem& problem, const Tiling& tiling, Isa isa, void* memory)
    : problem_(problem),
      isa_(isa),
      redoes_extremes_(survey_for(problem.compute, problem.a.matrix, problem.b.matrix).extremes),
      arena_(memory),
      loop_(problem_, tiling, isa, arena_) {}

int64_t TileWorker::scratch_bytes(const Problem& problem, const Tiling& tiling, Isa isa) {
  TileWorker measured(problem, tiling, isa, nullptr);
  if (measured.redoes_extremes_) measured.exact_loop();
  return measured.arena_.used();
}

bool TileWorker::take_over(const Problem& problem) {
  // One call's problems have the same types and strides, unless they differ in shape.
  const auto form = [](const Problem& of) {
    return std::tuple(of.m(), of.n(), of.a.packed.has_value(), of.b.packed.has_value(),
                      of.epilogue.out.column_stride);
  };
  if (form(problem) != form(problem_) || exact_loop_) return false;
  problem_ = problem;
  loop_.restart();
  return true;
}

void TileWorker::run(Range rows, Range columns, SpanTimer& timer) {
  const auto finish = [this, &timer](const Sums& sums, const RowFlags* a, const RowFlags* b) {
    if (redoes_extremes_) redo_extremes(sums, a, b, timer);
    run_epilogue(isa_, problem_, sums);
    if (problem_.epilogue.then != nullptr) (*problem_.epilogue.then)(sums.rows, sums.columns);
    timer.lap(Stage::store, "epilogue");
  };
  loop_.run(rows, columns, finish, timer);
}

void TileWorker::redo_extremes(const Sums& sums, const RowFlags* row_flags,
                               const RowFlags* column_flags, SpanTimer& timer) {
  for (int64_t strip = 0; strip * kPanelRows < sums.rows.size; ++strip) {
    for (int64_t group = 0; group * kMicroColumns < sums.columns.size; ++group) {
      const Range columns = sums.columns.piece(group, kMicroColumns);
      const uint64_t extreme_rows = row_flags[strip].extreme;
      uint64_t extreme_columns = 0;
      for (int64_t i = 0; i * kPanelRows < columns.size; ++i) {
        extreme_columns |= uint64_t{column_flags[group * kMicroPanels + i].extreme}
                           << i * kPanelRows;
      }
      if ((extreme_rows | extreme_columns) == 0) continue;

      float* corner = sums.values + strip * kPanelRows * sums.pitch + group * kMicroColumns;
      const auto merge = [&](const Sums& exact, const RowFlags*, const RowFlags*) {
        for (int64_t row = 0; row < exact.rows.size; ++row) {
          for (int64_t column = 0; column < exact.columns.size; ++column) {
            if (((extreme_rows >> row | extreme_columns >> column) & 1) == 0) continue;
            corner[row * sums.pitch + column] = exact.values[row * exact.pitch + column];
          }
        }
      };
      exact_loop().run(sums.rows.piece(strip, kPanelRows), columns, merge, timer);
    }
  }
}

TileLoop& TileWorker::exact_loop() {
  if (!exact_loop_) {
    exact_problem_ = {problem_.a, problem_.b, Compute::float64};
    exact_loop_.emplace(*exact_problem_, kExactTiling, isa_, arena_);
  }
  return *exact_loop_;
}

}  // namespace nibblas
