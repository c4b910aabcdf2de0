#include "cases.h"

#include "data.h"

namespace {

using namespace nibblas;
using dist::Communicator;

Case all_gather_matmul(Communicator& comm, const Problem& p) {
  const auto d = std::make_shared<Data>(comm, p, Dims{p.m, p.n});
  const BlockView own = slice(d->stored.a, 0, 0, p.m / d->ranks);
  const BlockTensor all(d->stored.a.spec());
  const int codes = count_of(all.spec().code_bytes() / d->ranks);
  const int scales = count_of(all.spec().scale_bytes() / d->ranks);
  const auto multiply = [=] { matmul(BlockView(all), d->b, d->unfused, {}, d->context); };
  const auto unfused = [=] {
    MPI_Allgather(own.codes.data, codes, MPI_BYTE, all.codes.data, codes, MPI_BYTE, MPI_COMM_WORLD);
    MPI_Allgather(own.scales, scales, MPI_BYTE, all.scales, scales, MPI_BYTE, MPI_COMM_WORLD);
    multiply();
  };
  const auto fused = [=] { dist::all_gather_matmul(d->comm, own, d->b, d->fused, d->options); };
  return {multiply, unfused, fused, agreement(d), int64_t{codes + scales} * (d->ranks - 1)};
}

Case matmul_reduce_scatter(Communicator& comm, const Problem& p) {
  const auto d = std::make_shared<Data>(comm, p, Dims{p.m / comm.size(), p.n});
  const Tensor partial(DType::float32, {p.m, p.n});
  const Tensor sum(DType::float32, d->fused.shape);
  const int count = count_of(element_count(sum.shape));
  const std::vector<int> counts(d->ranks, count);
  const auto unfused = [=] {
    d->multiply(partial);
    // Open MPI's MPI_Reduce_scatter_block sends half as much again.
    MPI_Reduce_scatter(partial.data, sum.data, counts.data(), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    cast(sum, d->unfused, {}, d->context);
  };
  const auto fused = [=] {
    dist::matmul_reduce_scatter(d->comm, d->a, d->b, d->fused, d->options);
  };
  return {[=] { d->multiply(partial); }, unfused, fused, agreement(d),
          sum.bytes() * (d->ranks - 1)};
}

Case matmul_all_reduce(Communicator& comm, const Problem& p) {
  const auto d = std::make_shared<Data>(comm, p, Dims{p.m, p.n});
  const Tensor sum(DType::float32, {p.m, p.n});
  const auto unfused = [=] {
    d->multiply(sum);
    MPI_Allreduce(MPI_IN_PLACE, sum.data, count_of(p.m * p.n), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    cast(sum, d->unfused, {}, d->context);
  };
  const dist::AllReduceOptions options{.rounds = p.rounds, .shots = p.shots};
  const auto fused = [=] { dist::matmul_all_reduce(d->comm, d->a, d->b, d->fused, options); };
  return {[=] { d->multiply(sum); }, unfused, fused, agreement(d),
          2 * sum.bytes() / d->ranks * (d->ranks - 1)};
}

Case matmul_all_gather(Communicator& comm, const Problem& p) {
  const auto d = std::make_shared<Data>(comm, p, Dims{p.m * comm.size(), p.n});
  const int bytes = count_of(2 * p.m * p.n);
  const MutableTensorView own(static_cast<uint8_t*>(d->unfused.data) + int64_t{bytes} * comm.rank(),
                              kOut, {p.m, p.n});
  const auto unfused = [=] {
    d->multiply(own);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, d->unfused.data, bytes, MPI_BYTE, MPI_COMM_WORLD);
  };
  const auto fused = [=] { dist::matmul_all_gather(d->comm, d->a, d->b, d->fused, d->options); };
  return {[=] { d->multiply(own); }, unfused, fused, agreement(d), int64_t{bytes} * (d->ranks - 1)};
}

Case matmul_all_to_all(Communicator& comm, const Problem& p) {
  const int ranks = comm.size();
  if (p.n % ranks != 0) throw ValueError("N must be a multiple of the ranks");
  const auto d = std::make_shared<Data>(comm, p, Dims{p.m * ranks, p.n / ranks});
  const Tensor product(kOut, {p.m, p.n});
  const Tensor sorted(kOut, {ranks, p.m, p.n / ranks});
  const int bytes = count_of(product.bytes() / ranks);
  const auto unfused = [=] {
    d->multiply(product);
    permute({product.data, kOut, {p.m, ranks, p.n / ranks}}, {1, 0, 2}, sorted, d->context);
    MPI_Alltoall(sorted.data, bytes, MPI_BYTE, d->unfused.data, bytes, MPI_BYTE, MPI_COMM_WORLD);
  };
  const auto fused = [=] { dist::matmul_all_to_all(d->comm, d->a, d->b, d->fused, d->options); };
  return {[=] { d->multiply(product); }, unfused, fused, agreement(d),
          int64_t{bytes} * (ranks - 1)};
}

Case all_to_all_matmul(Communicator& comm, const Problem& p) {
  const int ranks = comm.size();
  if (p.k % (32 * ranks) != 0) throw ValueError("K / 32 must be a multiple of the ranks");
  const auto d = std::make_shared<Data>(comm, p, Dims{p.m, p.n});
  const BlockTensor& stored = d->stored.a;
  const BlockView own({Format::mxfp4, {p.m * ranks, p.k / ranks}}, stored.codes.data,
                      stored.scales);
  const BlockTensor landed(stored.spec());
  const BlockTensor joined(stored.spec());
  const auto trade = [=](const void* from, void* via, void* to, int64_t width) {
    const int bytes = count_of(p.m * width);
    MPI_Alltoall(from, bytes, MPI_BYTE, via, bytes, MPI_BYTE, MPI_COMM_WORLD);
    permute({via, DType::uint8, {ranks, p.m, width}}, {1, 0, 2},
            {to, DType::uint8, {p.m, ranks, width}}, d->context);
  };
  const auto multiply = [=] { matmul(BlockView(joined), d->b, d->unfused, {}, d->context); };
  const auto unfused = [=] {
    trade(own.codes.data, landed.codes.data, joined.codes.data, p.k / ranks / 2);
    trade(own.scales, landed.scales, joined.scales, p.k / ranks / 32);
    multiply();
  };
  const auto fused = [=] { dist::all_to_all_matmul(d->comm, own, d->b, d->fused, d->options); };
  const int64_t bytes = joined.spec().code_bytes() + joined.spec().scale_bytes();
  return {multiply, unfused, fused, agreement(d), bytes / ranks * (ranks - 1)};
}

constexpr Operator kOperators[] = {
    {"all_gather_matmul", all_gather_matmul},  {"matmul_reduce_scatter", matmul_reduce_scatter},
    {"matmul_all_reduce", matmul_all_reduce},  {"matmul_all_gather", matmul_all_gather},
    {"matmul_all_to_all", matmul_all_to_all},  {"all_to_all_matmul", all_to_all_matmul},
    {"dispatch_matmul", dispatch_matmul_case}, {"matmul_combine", matmul_combine_case},
};

}  // namespace

std::span<const Operator> all_operators() { return kOperators; }
