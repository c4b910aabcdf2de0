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

/// A compute type's kernel, and how each side is expanded for it.
template <class Expander>
struct Runs {
  const RunKernel& kernel;
  Expander a;  ///< Called with (packed, depth, to).
  Expander b;
};

class ValueExpander {
 public:
  ValueExpander(Isa isa, const Matrix& kind, DType type)
      : kind_(kind), expand_(value_expander(isa, kind, type)) {}

  void operator()(const PackedPanels& from, int depth, void* to) const {
    expand_(kind_, from, depth, to);
  }

 private:
  const Matrix& kind_;
  ExpandValues expand_;
};

class Float32Sums : public Method {
 public:
  Float32Sums(const Problem& problem, Isa isa, const Capacity& capacity, Arena& arena)
      : problem_(problem),
        run_(run_length(isa, problem.compute, problem.a.matrix, problem.b.matrix)),
        sums_(arena.take<float>(capacity.sums * kMicroElements)) {}

  std::string_view take_name() override { return describe(problem_.compute).name; }

 protected:
  float* sums_of(const MicroTask& task) const { return sums_ + task.sums * kMicroElements; }

  const Problem& problem_;
  const int run_;

 private:
  float* sums_;
};

template <class Expander>
class RunMethod final : public Float32Sums {
 public:
  RunMethod(const Problem& problem, Isa isa, const Runs<Expander>& runs, const Capacity& capacity,
            Arena& arena)
      : Float32Sums(problem, isa, capacity, arena),
        runs_(runs),
        reads_a_packed_(is_expanded(problem.a.matrix, problem.compute) && !capacity.keeps_a),
        reads_b_packed_(is_expanded(problem.b.matrix, problem.compute)),
        // The odd line keeps the same line of each panel in a cache set of its own.
        a_pitch_(capacity.blocks * runs.kernel.block_bytes + kCacheLine),
        b_pitch_(a_pitch_),
        a_(arena.take<uint8_t>(capacity.a_slots * a_pitch_)),
        b_(arena.take<uint8_t>(reads_b_packed_ ? 0 : capacity.b_slots * b_pitch_)) {}

  void expand(Side side, const PackedPanels& from, KPanel depth, Place to) override {
    if (side == Side::left) {
      if (!reads_a_packed_) return runs_.a(from, depth.length, a_ + to.slot * a_pitch_);
      a_ = from.elements;
    } else if (!reads_b_packed_) {
      runs_.b(from, depth.length, b_ + to.slot * b_pitch_);
    } else if (to.slot == 0) {
      b_ = from.elements;
      b_pitch_ = from.blocks * from.block_bytes;
    }
  }

  void multiply(const MicroTask& task, KPanel depth, Prefetch& prefetch) override {
    float* sums = sums_of(task);
    runs_.kernel.multiply({a_ + task.a.slot * a_pitch_, b_ + task.b.slot * b_pitch_, b_pitch_,
                           task.row_count(), task.panel_count(), depth.length, run_},
                          {earlier_sums(sums, task, depth), depth.last ? task.out : sums,
                           depth.last ? task.pitch : kMicroColumns},
                          prefetch);
  }

 private:
  Runs<Expander> runs_;
  bool reads_a_packed_;
  bool reads_b_packed_;
  int64_t a_pitch_;
  int64_t b_pitch_;
  uint8_t* a_;
  uint8_t* b_;
};

template <class Expander>
class DirectMethod final : public Float32Sums {
 public:
  DirectMethod(const Problem& problem, Isa isa, const Runs<Expander>& runs,
               const DirectKernel& kernel, const Capacity& capacity, Arena& arena)
      : Float32Sums(problem, isa, capacity, arena),
        expand_a_(runs.a),
        expanded_bytes_(runs.kernel.block_bytes),
        kernel_(kernel),
        pitch_(capacity.blocks * kernel.block_bytes),
        a_(arena.take<uint8_t>(capacity.a_slots * pitch_)),
        tile_{nullptr, kernel.rows, problem.b.matrix, {}, 0, run_} {}

  void expand(Side side, const PackedPanels& from, KPanel depth, Place to) override {
    if (side == Side::right) {
      std::fill(tile_.b + to.slot, std::end(tile_.b), from);
      return;
    }
    // Two blocks at a time, because hif4's share a scale.
    alignas(kCacheLine) uint32_t lines[2 * kBlock * kPanelRows];
    for (int block = 0; block < depth.blocks; block += 2) {
      const int blocks = std::min(depth.blocks - block, 2);
      const int written = problem_.compute == Compute::int8 && run_ > kBlock ? 2 : blocks;
      expand_a_(from.from(0, block), blocks * kBlock, lines);
      kernel_.arrange(kernel_, problem_.b.matrix, lines, written * expanded_bytes_ / kCacheLine,
                      a_ + to.slot * pitch_ + int64_t{block} * kernel_.block_bytes);
    }
  }

  void multiply(const MicroTask& task, KPanel depth, Prefetch& prefetch) override {
    float* sums = sums_of(task);
    if (depth.first) std::fill_n(sums, kernel_.rows * kMicroColumns, 0.0F);
    tile_.a = a_ + task.a.slot * pitch_;
    tile_.blocks = depth.blocks;
    kernel_.multiply(tile_, sums, prefetch);
    for (int64_t row = 0; depth.last && row < task.rows.size; ++row) {
      for (int64_t column = 0; column < task.columns.size; column += kPanelRows) {
        std::memcpy(task.out + row * task.pitch + column, sums + row * kMicroColumns + column,
                    kCacheLine);
      }
    }
  }

 private:
  Expander expand_a_;
  int expanded_bytes_;  // of a block
  DirectKernel kernel_;
  int64_t pitch_;
  uint8_t* a_;
  DirectTile tile_;
};

template <class Expander>
std::unique_ptr<Method> make_run_method(const Problem& problem, Isa isa, const Runs<Expander>& runs,
                                        const Capacity& capacity, Arena& arena) {
  const Matrix& a = problem.a.matrix;
  const Matrix& b = problem.b.matrix;
  if (!is_direct(isa, problem.compute, b, problem.m())) {
    return std::make_unique<RunMethod<Expander>>(problem, isa, runs, capacity, arena);
  }
  const DirectKernel kernel = problem.compute == Compute::int8
                                  ? direct_integer_kernel(isa, a, b)
                                  : direct_float_kernel(isa, problem.compute, a, b);
  return std::make_unique<DirectMethod<Expander>>(problem, isa, runs, kernel, capacity, arena);
}

}  // namespace

std::unique_ptr<Method> make_bounded_method(const Problem& problem, Isa isa,
                                            const Capacity& capacity, Arena& arena) {
  const Matrix& a = problem.a.matrix;
  const Matrix& b = problem.b.matrix;
  const KernelRow kernels = kernels_for(isa);
  if (problem.compute == Compute::int8) {
    const IntegerKernels& integers = kernels.integers;
    const int run = run_length(isa, problem.compute, a, b);
    const Runs<IntegerExpander> runs{
        run == 16 ? integers.runs_of_16 : (run == 32 ? integers.runs_of_32 : integers.runs_of_64),
        {isa, integers.exact, a, b, Side::left},
        {isa, integers.exact, a, b, Side::right}};
    return make_run_method(problem, isa, runs, capacity, arena);
  }
  const DType type = problem.compute == Compute::bfloat16 ? DType::bfloat16 : DType::float32;
  const Runs<ValueExpander> runs{kernels.floating(problem.compute), {isa, a, type}, {isa, b, type}};
  return make_run_method(problem, isa, runs, capacity, arena);
}

}  // namespace nibblas
