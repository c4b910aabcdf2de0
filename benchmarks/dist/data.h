#pragma once

#include <memory>

#include "cases.h"
#include "nibblas/nibblas.h"

namespace nibblas {

inline constexpr DType kOut = DType::bfloat16;

/// One rank's operands, and an output for each way of doing the job.
struct Data {
  Data(dist::Communicator& comm, const Problem& problem, const Dims& out_shape)
      : comm(comm),
        ranks(comm.size()),
        context{.threads = comm.threads()},
        stored(draw_operands({Format::mxfp4, {problem.m, problem.k}},
                             {Format::mxfp4, {problem.n, problem.k}}, SampleData::gaussian,
                             1 + comm.rank(), context)),
        a(BlockView(stored.a)),
        b(BlockView(stored.b).transposed()),
        options{.rounds = problem.rounds},
        unfused(kOut, out_shape),
        fused(kOut, out_shape) {
    if (problem.prepack) b = pack(std::get<BlockView>(b), context);
  }

  void multiply(const MutableTensorView& out) const { matmul(a, b, out, {}, context); }

  dist::Communicator& comm;
  int ranks;
  Context context;
  SampleOperands stored;
  Operand a;
  Operand b;
  dist::Options options;
  Tensor unfused;
  Tensor fused;
};

/// MPI may add in another order.
inline std::function<bool()> agreement(const std::shared_ptr<Data>& d) {
  return [d] { return compare(d->fused, d->unfused, {.rtol = 0.01, .atol = 0.01}).passed; };
}

inline int count_of(int64_t count) {
  if (count > INT32_MAX) throw ValueError("that is too large for MPI's own collectives");
  return static_cast<int>(count);
}

}  // namespace nibblas
