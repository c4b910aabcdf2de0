// Each rank has M / 2 tokens and four experts of N x K. Choice j of token t is expert 2t + j,
// modulo the experts. So each rank multiplies M rows, and the unfused side can sort them with
// permute() and send equal parts.

#include <algorithm>
#include <vector>

#include "data.h"

namespace {

using namespace nibblas;

constexpr int64_t kOwnExperts = 4;
constexpr int64_t kChoices = 2;

dist::Route even_route(dist::Communicator& comm, int64_t rows) {
  const int64_t experts = kOwnExperts * comm.size();
  if (rows % experts != 0) throw ValueError("M must be a multiple of four times the ranks");
  std::vector<int64_t> ids(rows);
  for (int64_t i = 0; i < rows; ++i) ids[i] = i % experts;
  return {comm, {ids.data(), DType::int64, {rows / kChoices, kChoices}}, experts};
}

struct Layer : Data {
  Layer(dist::Communicator& comm, const Problem& p, int64_t out_rows)
      : Data(comm, {p.m, kOwnExperts * p.n, p.k, false, p.rounds}, {out_rows, p.n}),
        route(even_route(comm, p.m)),
        experts(kOwnExperts * ranks),
        share(p.m / experts) {
    const BlockView stack({Format::mxfp4, {kOwnExperts, p.n, p.k}}, stored.b.codes.data,
                          stored.b.scales);
    b = p.prepack ? Operand(pack(stack.transposed(), context)) : stack.transposed();
  }

  void multiply_groups(const Operand& rows, const MutableTensorView& out) const {
    grouped_matmul(rows, b, {route.group_sizes()}, out, {}, context);
  }

  /// Swaps the axes of an [outer, inner] grid of runs, each of `share` rows.
  void regroup(const void* from, void* to, int64_t outer, int64_t inner, int64_t row_bytes) const {
    permute({from, DType::uint8, {outer, inner, share * row_bytes}}, {1, 0, 2},
            {to, DType::uint8, {inner, outer, share * row_bytes}}, context);
  }

  void trade(const void* from, void* to, int64_t row_bytes) const {
    const int bytes = count_of(kOwnExperts * share * row_bytes);
    MPI_Alltoall(from, bytes, MPI_BYTE, to, bytes, MPI_BYTE, MPI_COMM_WORLD);
  }

  dist::Route route;
  int64_t experts;
  int64_t share;  ///< The rows that one rank sends to one expert.
};

}  // namespace

Case dispatch_matmul_case(dist::Communicator& comm, const Problem& p) {
  const auto d = std::make_shared<Layer>(comm, p, p.m);
  const BlockView tokens = slice(d->stored.a, 0, 0, p.m / kChoices);
  const BlockTensor sorted(d->stored.a.spec());
  const BlockTensor landed(sorted.spec());
  const auto move = [=](const void* from, void* to, void* via, int64_t width) {
    const int64_t pairs = d->experts / kChoices;
    const Dims shape{pairs, kChoices, d->share, width};
    permute({from, DType::uint8, shape, {width, 0, pairs * width, 1}}, {0, 1, 2, 3},
            {to, DType::uint8, shape}, d->context);
    d->trade(to, via, width);
    d->regroup(via, to, d->ranks, kOwnExperts, width);
  };
  const int64_t codes = sorted.spec().code_bytes() / p.m;
  const int64_t scales = sorted.spec().scale_bytes() / p.m;
  const auto multiply = [=] { d->multiply_groups(BlockView(sorted), d->unfused); };
  const auto unfused = [=] {
    move(tokens.codes.data, sorted.codes.data, landed.codes.data, codes);
    move(tokens.scales, sorted.scales, landed.scales, scales);
    multiply();
  };
  const auto fused = [=] {
    dist::dispatch_matmul(d->comm, d->route, tokens, d->b, d->fused, d->options);
  };
  return {multiply, unfused, fused, agreement(d),
          (codes + scales) * p.m / d->ranks * (d->ranks - 1)};
}

Case matmul_combine_case(dist::Communicator& comm, const Problem& p) {
  const auto d = std::make_shared<Layer>(comm, p, p.m / kChoices);
  const Tensor results(DType::float32, {p.m, p.n});
  const Tensor sorted(DType::float32, results.shape);
  const Tensor sums(DType::float32, d->fused.shape);
  const auto multiply = [=] { d->multiply_groups(d->a, results); };
  const auto unfused = [=] {
    multiply();
    d->regroup(results.data, sorted.data, kOwnExperts, d->ranks, 4 * p.n);
    d->trade(sorted.data, results.data, 4 * p.n);
    for (int64_t token = 0; token < p.m / kChoices; ++token) {
      const int64_t row = kChoices * token % d->experts * d->share + kChoices * token / d->experts;
      const float* first = static_cast<const float*>(results.data) + row * p.n;
      float* sum = static_cast<float*>(sums.data) + token * p.n;
      std::transform(first, first + p.n, first + d->share * p.n, sum, std::plus());
    }
    cast(sums, d->unfused, {}, d->context);
  };
  const auto fused = [=] {
    dist::matmul_combine(d->comm, d->route, d->a, d->b, {}, d->fused, d->options);
  };
  return {multiply, unfused, fused, agreement(d), results.bytes() / d->ranks * (d->ranks - 1)};
}
