// The methods that sum in float32, in the order that kernels/run_kernel.h describes.

#include "matmul/method.h"

#include <algorithm>
#include <cstring>

#include "matmul/bounded/direct.h"
#include "matmul/bounded/integers.h"
#include "matmul/kernel_table.h"
#include "matmul/values.h"

namespace nibblas {
namespace {

DType value_type(const Problem& problem) {
  return problem.compute == Compute::bfloat16 ? DType::bfloat16 : DType::float32;
}

class Float32Sums : public Method {
 public:
  Float32Sums(const Problem& problem, const Capacity& capacity, Arena& arena)
      : problem_(problem), sums_(arena.take<float>(capacity.sums * kMicroElements)) {}

  void round(const MicroTask& task, float* to, int64_t pitch) override {
    const float* sums = sums_ + task.sums * kMicroElements;
    for (int64_t row = 0; row < task.rows.size; ++row) {
      for (int64_t column = 0; column < task.columns.size; column += kPanelRows) {
        std::memcpy(to + row * pitch + column, sums + row * kMicroColumns + column, kCacheLine);
      }
    }
  }

  std::string_view take_name() override { return describe(problem_.compute).name; }

 protected:
  float* sums_of(const MicroTask& task, KPanel depth) const {
    return ready_sums(sums_, task, depth);
  }

  const Problem& problem_;

 private:
  float* sums_;
};

/// `Expander` is called with (packed, blocks, to).
template <class Expander>
class RunMethod final : public Float32Sums {
 public:
  RunMethod(const Problem& problem, const RunKernel& kernel, const Expander& a, const Expander& b,
            const Capacity& capacity, Arena& arena)
      : Float32Sums(problem, capacity, arena),
        kernel_(kernel),
        reads_a_packed_(problem.a.matrix.dtype == DType::float32 && !capacity.keeps_a),
        expand_a_(a),
        expand_b_(b),
        // The odd line keeps the same line of each panel in a cache set of its own.
        pitch_(capacity.blocks * kernel.block_bytes + kCacheLine),
        a_(arena.take<uint8_t>(capacity.a_slots * pitch_)),
        b_(arena.take<uint8_t>(capacity.b_slots * pitch_)) {}

  void expand(Side side, const PackedPanels& from, KPanel depth, Place to) override {
    const bool left = side == Side::left;
    if (left && reads_a_packed_) {
      a_ = from.elements;
      return;
    }
    (left ? expand_a_ : expand_b_)(from, depth.blocks, (left ? a_ : b_) + to.slot * pitch_);
  }

  void multiply(const MicroTask& task, KPanel depth, Prefetch& prefetch) override {
    kernel_.multiply(
        {a_ + task.a.slot * pitch_, b_ + task.b.slot * pitch_, pitch_, task.row_count(),
         task.panel_count(), depth.length, run_blocks(problem_.a.matrix, problem_.b.matrix)},
        sums_of(task, depth), prefetch);
  }

 private:
  const RunKernel& kernel_;
  bool reads_a_packed_;  // float32 needs no expanding
  Expander expand_a_;
  Expander expand_b_;
  int64_t pitch_;
  uint8_t* a_;
  uint8_t* b_;
};

class ValueExpander {
 public:
  ValueExpander(Isa isa, const Matrix& kind, DType type)
      : kind_(kind), expand_(value_expander(isa, kind, type)) {}

  void operator()(const PackedPanels& from, int blocks, void* to) const {
    expand_(kind_, from, blocks, to);
  }

 private:
  const Matrix& kind_;
  ExpandValues expand_;
};

/// The tile loop gives it one panel of B at a time.
class DirectMethod final : public Float32Sums {
 public:
  DirectMethod(const Problem& problem, Isa isa, const Capacity& capacity, Arena& arena)
      : Float32Sums(problem, capacity, arena),
        expand_a_(isa, problem.a.matrix, value_type(problem)),
        kernel_(direct_kernel(isa, problem.a.matrix, problem.b.matrix, value_type(problem))),
        pitch_(capacity.blocks * kernel_.block_bytes),
        a_(arena.take<uint8_t>(capacity.a_slots * pitch_)) {}

  void expand(Side side, const PackedPanels& from, KPanel depth, Place to) override {
    if (side == Side::right) {
      b_ = from;
      return;
    }
    const int64_t block_lines = storage_bits(value_type(problem_));
    alignas(kCacheLine) uint32_t lines[2 * kBlock][kPanelRows];
    for (int64_t block = 0; block < depth.blocks; ++block) {
      // Two blocks at a time, because hif4's share a scale.
      if (block % 2 == 0) expand_a_(from.from(0, block), block + 1 < depth.blocks ? 2 : 1, lines);
      kernel_.arrange(kernel_, problem_.b.matrix, lines[block % 2 * block_lines],
                      a_ + to.slot * pitch_ + block * kernel_.block_bytes);
    }
  }

  void multiply(const MicroTask& task, KPanel depth, Prefetch& prefetch) override {
    const Matrix& b = problem_.b.matrix;
    kernel_.multiply({a_ + task.a.slot * pitch_, kernel_.rows, b, b_, depth.blocks,
                      run_blocks(problem_.a.matrix, b)},
                     sums_of(task, depth), prefetch);
  }

 private:
  ValueExpander expand_a_;
  DirectKernel kernel_;
  int64_t pitch_;
  uint8_t* a_;
  PackedPanels b_;
};

}  // namespace

std::unique_ptr<Method> make_bounded_method(const Problem& problem, Isa isa,
                                            const Capacity& capacity, Arena& arena) {
  const Matrix& a = problem.a.matrix;
  const Matrix& b = problem.b.matrix;
  const KernelRow kernels = kernels_for(isa);
  if (problem.compute == Compute::int8) {
    const IntegerKernels& integers = kernels.integers;
    return std::make_unique<RunMethod<IntegerExpander>>(
        problem,
        IntegerExpander::run_length(a, b) == 16 ? integers.runs_of_16 : integers.runs_of_32,
        IntegerExpander(isa, integers.exact, a, b, Side::left),
        IntegerExpander(isa, integers.exact, a, b, Side::right), capacity, arena);
  }
  if (is_direct(isa, problem.compute, b, problem.m())) {
    return std::make_unique<DirectMethod>(problem, isa, capacity, arena);
  }
  const DType type = value_type(problem);
  return std::make_unique<RunMethod<ValueExpander>>(problem, kernels.floating(problem.compute),
                                                    ValueExpander(isa, a, type),
                                                    ValueExpander(isa, b, type), capacity, arena);
}

}  // namespace nibblas
