#include <cfenv>
#include <cmath>
#include <numeric>

#include "dist/support.h"

namespace nibblas::dist {
namespace {

/// The sizes and options of one call. `dice` goes on giving the same numbers on every rank.
struct Draw {
  Draw(const Communicator& comm, uint64_t seed) : dice(seed), seed_(seed), rank(comm.rank()) {
    m = dice.among({0, 1, 2, 5, 5, 33, 33, 70, 150});
    n = dice.among({0, 2, 2, 18, 50, 50, 100, 100, 400});
    k = dice.among({0, 1, 32, 64, 64, 97, 97, 200});
    dtype = any_float(dice);
    rounds = dice.among({0, 1, 2, 3, 7, kMaxRounds});
    prepack = dice.between(0, 3) == 0 && (seed + rank) % 3 != 0;
  }

  /// The seed of one of a rank's tensors.
  uint64_t seed(int owner, int tensor) const { return (seed_ * 16 + owner) * 8 + tensor; }

  /// Gives `owner` a bias of N values and a residual, each half of the time. It keeps them alive.
  MatmulOptions extras(int owner, int64_t rows, int64_t columns, bool activates) {
    Dice own(seed(owner, 7));
    MatmulOptions options;
    if (activates && own.coin()) options.accumulate = Accumulate::exact;
    if (own.coin())
      options.bias = kept.emplace_back(random_floats(any_float(own), {columns}, own.bits()));
    if (activates && seed_ % 5 == 0) {
      options.activation = Activation::swiglu_oai;
      columns /= 2;
    }
    const Dims shape = own.among({Dims{rows, columns}, Dims{rows, columns}, Dims{columns}});
    if (own.coin())
      options.residual = kept.emplace_back(random_floats(any_float(own), shape, own.bits()));
    return options;
  }

  Dice dice;
  uint64_t seed_;
  int rank;
  int64_t m, n, k;
  DType dtype;
  int rounds;
  bool prepack;
  std::vector<Tensor> kept;
};

void add_repeated(std::vector<float>& sum, const TensorView& x) {
  const std::vector<float> values = floats_of(x);
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += values[i % values.size()];
}

/// Each rank's operands, with a K of its own, and the sum of their products in rank order.
struct SplitK {
  SplitK(Draw& draw, int ranks, const Kind& a_kind, const Kind& b_kind) {
    for (int rank = 0; rank < ranks; ++rank) {
      const int64_t k = draw.dice.among<int64_t>({0, 33, draw.k, draw.k});
      a.emplace_back(a_kind, Dims{draw.m, k}, draw.seed(rank, 0));
      b.emplace_back(b_kind, Dims{draw.n, k}, draw.seed(rank, 1));
      const Tensor product = product_of(a[rank].as_a(), b[rank].as_b());
      if (rank == 0) sum = floats_of(TensorView(product));
      if (rank > 0) add_repeated(sum, product);
    }
  }

  std::vector<Values> a;
  std::vector<Values> b;
  std::vector<float> sum;
};

void try_collecting(Communicator& comm, const Kind& a_kind, const Kind& b_kind, uint64_t seed,
                    bool splits_columns) {
  Draw draw(comm, seed);
  const std::vector<Interval> rows = random_split(draw.dice, draw.m, comm.size());
  std::vector<Values> a;
  std::vector<Values> b;
  std::vector<MatmulOptions> options;
  for (int rank = 0; rank < comm.size(); ++rank) {
    a.emplace_back(a_kind, Dims{rows[rank].size(), draw.k + rank}, draw.seed(rank, 0));
    b.emplace_back(b_kind, Dims{draw.n, draw.k + rank}, draw.seed(rank, 1));
    options.push_back(draw.extras(rank, rows[rank].size(), draw.n, true));
  }
  const int64_t n = options[0].activation == Activation::none ? draw.n : draw.n / 2;
  // Columns that start on a panel may be multiplied straight into out.
  const int64_t step = draw.dice.among({1, 16});
  const Interval columns =
      splits_columns ? random_split(draw.dice, n, comm.size(), step)[draw.rank] : Interval{0, n};
  const Output out(draw.dtype, draw.m, columns.size(), draw.seed(draw.rank, 2));
  (splits_columns ? matmul_all_to_all : matmul_all_gather)(comm, a[draw.rank].as_a(),
                                                           b[draw.rank].as_b(draw.prepack), out,
                                                           {options[draw.rank], draw.rounds}, {});
  for (int rank = 0; rank < comm.size(); ++rank) {
    const Tensor product = product_of(a[rank].as_a(), b[rank].as_b(), options[rank]);
    EXPECT_TRUE(has_bits_of(block_of(out, rows[rank], {0, columns.size()}),
                            block_of(product, {0, rows[rank].size()}, columns)));
  }
}

}  // namespace

void try_all_gather_matmul(Communicator& comm, const Kind& a_kind, const Kind& b_kind,
                           uint64_t seed) {
  Draw draw(comm, seed);
  if (draw.m == 150 && draw.n <= 100) draw.m = 70 * comm.size();  // enough to multiply in place
  const std::vector<Interval> rows = random_split(draw.dice, draw.m, comm.size());
  std::vector<Values> a;
  for (int rank = 0; rank < comm.size(); ++rank)
    a.emplace_back(a_kind, Dims{rows[rank].size(), draw.k}, draw.seed(rank, 0));
  const int64_t n = draw.n + 2 * draw.rank;
  const Values b(b_kind, {n, draw.k}, draw.seed(draw.rank, 1));
  const Options options{draw.extras(draw.rank, draw.m, n, true), draw.rounds};
  const int64_t columns = options.matmul.activation == Activation::none ? n : n / 2;
  const Output out(draw.dtype, draw.m, columns, draw.seed(draw.rank, 2));
  const Values gathered(a_kind, {draw.m, draw.k}, draw.seed(0, 3), true);
  const bool gathers = (seed / 12 + draw.rank) % 2 == 0;
  if (gathers) {
    all_gather_matmul(comm, a[draw.rank].as_a(), b.as_b(draw.prepack), out, gathered.as_output(),
                      options);
  } else {
    all_gather_matmul(comm, a[draw.rank].as_a(), b.as_b(draw.prepack), out, options);
  }
  for (int rank = 0; rank < comm.size(); ++rank) {
    MatmulOptions part = options.matmul;
    if (part.residual && part.residual->rank() == 2)
      part.residual = block_of(*part.residual, rows[rank], {0, columns});
    EXPECT_TRUE(has_bits_of(block_of(out, rows[rank], {0, columns}),
                            product_of(a[rank].as_a(), b.as_b(), part)));
    EXPECT_TRUE(!gathers || floats_of(gathered.part(0, rows[rank])) == floats_of(a[rank].as_a()));
  }
}

void try_reduce_scatter(Communicator& comm, const Kind& a_kind, const Kind& b_kind, uint64_t seed) {
  Draw draw(comm, seed);
  const SplitK job(draw, comm.size(), a_kind, b_kind);
  const Interval rows = random_split(draw.dice, draw.m, comm.size())[draw.rank];
  const Options options{draw.extras(0, rows.size(), draw.n, false), draw.rounds};
  const Output out(draw.dtype, rows.size(), draw.n, draw.seed(draw.rank, 2));
  matmul_reduce_scatter(comm, job.a[draw.rank].as_a(), job.b[draw.rank].as_b(draw.prepack), out,
                        options);

  std::vector<float> sum =
      floats_of(block_of(matrix_of(job.sum, draw.m, draw.n), rows, {0, draw.n}));
  if (options.matmul.bias) add_repeated(sum, *options.matmul.bias);
  if (options.matmul.residual) add_repeated(sum, *options.matmul.residual);
  EXPECT_TRUE(has_bits_of(out, matrix_of(sum, rows.size(), draw.n)));
}

void try_all_reduce(Communicator& comm, const Kind& a_kind, const Kind& b_kind, uint64_t seed) {
  Draw draw(comm, seed);
  SplitK job(draw, comm.size(), a_kind, b_kind);
  AllReduceOptions options{draw.extras(0, draw.m, draw.n, false), draw.rounds,
                           draw.dice.between(0, 2)};
  const Output out(draw.dtype, draw.m, draw.n, draw.seed(draw.rank, 2));
  if (draw.dice.between(0, 3) == 0) {
    cast(random_floats(draw.dtype, out.shape, seed), out);
    options.matmul.residual = out;
  }
  if (options.matmul.bias) add_repeated(job.sum, *options.matmul.bias);
  if (options.matmul.residual) add_repeated(job.sum, *options.matmul.residual);
  matmul_all_reduce(comm, job.a[draw.rank].as_a(), job.b[draw.rank].as_b(draw.prepack), out,
                    options);
  EXPECT_TRUE(has_bits_of(out, matrix_of(job.sum, draw.m, draw.n)));
}

void try_all_gather(Communicator& comm, const Kind& a, const Kind& b, uint64_t seed) {
  try_collecting(comm, a, b, seed, false);
}

void try_all_to_all(Communicator& comm, const Kind& a, const Kind& b, uint64_t seed) {
  try_collecting(comm, a, b, seed, true);
}

void try_all_to_all_matmul(Communicator& comm, const Kind& a_kind, const Kind& b_kind,
                           uint64_t seed) {
  Draw draw(comm, seed);
  const int64_t k = 3 * draw.k;
  const int64_t step = a_kind.format ? block_size(*a_kind.format) : 1;
  const Interval depths = random_split(draw.dice, k, comm.size(), step)[draw.rank];
  const Interval rows = random_split(draw.dice, draw.m, comm.size())[draw.rank];
  const Values a(a_kind, {draw.m, k}, draw.seed(0, 0), true);
  const Values b(b_kind, {draw.n, k}, draw.seed(draw.rank, 1));
  const Options options{draw.extras(draw.rank, rows.size(), draw.n, true), draw.rounds};
  const Tensor expected = product_of(a.part(0, rows), b.as_b(), options.matmul);
  const Output out(draw.dtype, rows.size(), expected.shape[1], draw.seed(draw.rank, 2));
  all_to_all_matmul(comm, a.part(1, depths), b.as_b(draw.prepack), out, options);
  EXPECT_TRUE(has_bits_of(out, expected));
}

namespace {

TEST(Operators, AllGatherMatmul) { try_everywhere(try_all_gather_matmul); }
TEST(Operators, MatmulReduceScatter) { try_everywhere(try_reduce_scatter); }
TEST(Operators, MatmulAllReduce) { try_everywhere(try_all_reduce); }
TEST(Operators, MatmulAllGather) { try_everywhere(try_all_gather); }
TEST(Operators, MatmulAllToAll) { try_everywhere(try_all_to_all); }
TEST(Operators, AllToAllMatmul) { try_everywhere(try_all_to_all_matmul); }

BlockTensor ones(int64_t rows, int64_t depth) {
  const float one = 1;
  BlockTensor result({Format::mxfp4, {rows, depth}});
  quantize({&one, DType::float32, {rows, depth}, {0, 0}}, result, {}, {.threads = 1});
  return result;
}

TEST(Operators, NinetyBlocksAllCountAndTheBiasCountsOnce) {
  const BlockTensor a = ones(3, 2880);
  const std::vector<float> bias = {0, 1, 2};
  on_every_job([&](Communicator& comm) {
    const Interval k = shard(2880, comm.size(), comm.rank(), 32);
    const BlockView part = slice(a, 1, k.begin, k.end);
    const Output out(DType::float32, 3, 3);
    matmul_all_reduce(comm, part, part.transposed(), out,
                      {.matmul = {.bias = matrix_of(bias, 1, 3)}});
    EXPECT_THAT(floats_of(TensorView(out)),
                testing::ElementsAre(2880, 2881, 2882, 2880, 2881, 2882, 2880, 2881, 2882));
  });
}

TEST(Operators, LargeProductsAreGatheredInRoundsPastTheCache) {
  constexpr int64_t kColumns = 1630;
  in_groups({3, 2, 1, 1}, [](MPI_Comm group) {
    for (const int ranks_per_host : {0, 1}) {
      Communicator comm(group, {.ranks_per_host = ranks_per_host});
      const int fold = 1 + ranks_per_host;
      const Options options{{.activation = fold == 1 ? Activation::none : Activation::swiglu_oai}};
      const Values b({Format::mxfp4}, {fold * kColumns, 32}, 0);
      // Rank 0 has two rounds' worth, rank 1 one, and rank 2 too little to stream.
      const int64_t starts[] = {0, 1030, 1300, 1303};
      const auto a = [&](int rank) {
        return Values({Format::mxfp4}, {starts[rank + 1] - starts[rank], 32}, 1 + rank);
      };
      const Output out(DType::float32, starts[comm.size()], kColumns, comm.rank());
      matmul_all_gather(comm, a(comm.rank()).as_a(), b.as_b(), out, options, {.threads = 2});
      for (int rank = 0; rank < comm.size(); ++rank) {
        EXPECT_TRUE(has_bits_of(block_of(out, {starts[rank], starts[rank + 1]}, {0, kColumns}),
                                product_of(a(rank).as_a(), b.as_b(), options.matmul)));
      }
    }
  });
}

TEST(Operators, RanksWithDifferentTilesKernelsThreadsAndRoundingAgree) {
  const Kind kind{Format::mxfp4};
  on_every_job([&](Communicator& comm) {
    Draw draw(comm, 1);
    std::tie(draw.m, draw.n, draw.k) = std::tuple(120, 300, 256);
    const SplitK job(draw, comm.size(), kind, kind);
    const int rank = comm.rank();
    const Tiling tiling{16 * (1 + rank), 48 * (1 + rank % 3), 64 * (1 + rank % 2)};
    const Context context{.threads = 1 + rank % 2,
                          .isa = supported_isas()[rank % supported_isas().size()]};
    const Output out(DType::float32, draw.m, draw.n);
    std::fesetround(rank % 2 == 0 ? FE_UPWARD : FE_TONEAREST);
    matmul_all_reduce(comm, job.a[rank].as_a(), job.b[rank].as_b(rank == 1), out,
                      {.matmul = {.tiling = tiling}}, context);
    std::fesetround(FE_TONEAREST);
    EXPECT_TRUE(has_bits_of(out, matrix_of(job.sum, draw.m, draw.n)));
  });
}

TEST(Operators, RmsNormFollowsItsFormulaOnEveryKernel) {
  on_every_job([](Communicator& comm) {
    constexpr int64_t kRows = 5;
    constexpr int64_t kColumns = 77;
    const Values a({Format::mxfp4}, {kRows, 64}, comm.rank());
    const Values b({Format::mxfp4}, {kColumns, 64}, 100 + comm.rank());
    const Tensor gamma = random_floats(DType::bfloat16, {kColumns}, 1);
    const Output y(DType::bfloat16, kRows, kColumns, 1);
    const Output normed(DType::float32, kRows, kColumns, 2);
    const AllReduceOptions options{.norm = RmsNorm{gamma, normed, 0.25}};
    matmul_all_reduce(comm, a.as_a(), b.as_b(), y, options, {.isa = Isa::portable});
    const std::vector<float> got = floats_of(TensorView(normed));
    matmul_all_reduce(comm, a.as_a(), b.as_b(), y, options);
    EXPECT_TRUE(has_bits_of(normed, matrix_of(got, kRows, kColumns)));

    const std::vector<float> values = floats_of(TensorView(y));
    const std::vector<float> weights = floats_of(TensorView(gamma));
    for (int64_t i = 0; i < kRows * kColumns; ++i) {
      const float* row = &values[i / kColumns * kColumns];
      const double squares = std::inner_product(row, row + kColumns, row, 0.0);
      const double wanted =
          weights[i % kColumns] * values[i] / std::sqrt(squares / kColumns + 0.25);
      EXPECT_NEAR(got[i], wanted, std::abs(wanted) * 0x1.1p-23);
    }
  });
}

TEST(Operators, WindowsThatDoNotFitGoByMessages) {
  in_groups({3}, [](MPI_Comm group) {
    Communicator comm(group, {.max_shared_bytes = 100'000});
    for (uint64_t seed = 0; seed < 12; ++seed)
      try_all_reduce(comm, {Format::mxfp4}, {Format::mxfp4}, seed);
    for (const int64_t bytes : {100'000, 10}) {
      comm.exchange(
          "test", [&](Terms& terms) { terms.reserve(DType::uint8, 1, bytes); },
          [&](Window& window) {
            const bool is_refused = bytes > 10 && comm.host_size() > 1;
            EXPECT_EQ(window.uses_messages(), is_refused || comm.host_size() < comm.size());
          });
    }
  });
}

}  // namespace
}  // namespace nibblas::dist
