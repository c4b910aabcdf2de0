#include <algorithm>

#include "dist/support.h"

namespace nibblas::dist {
namespace {

struct Choice {
  int64_t expert;
  int source;
  int64_t token;
  int64_t slot;

  auto operator<=>(const Choice&) const = default;
};

/// Every rank's tokens and choices, and every expert's weights.
struct Layer {
  Layer(const Communicator& comm, const Kind& a_kind, const Kind& b_kind, uint64_t seed,
        int64_t experts)
      : experts(experts) {
    Dice dice(seed);
    top_k = dice.between(1, 4);
    n = experts > 100 ? 6 : dice.among({2, 18, 70});
    k = dice.among({32, 70});
    for (int rank = 0; rank < comm.size(); ++rank) {
      const int64_t tokens = dice.among({0, 1, 2, 5});
      const Interval own = shard(experts, comm.size(), rank);
      x.emplace_back(a_kind, Dims{tokens, k}, dice.bits());
      w.emplace_back(b_kind, Dims{own.size(), n, k}, dice.bits(), true);
      bias.push_back(random_floats(DType::float32, {own.size(), n}, dice.bits()));
      ids.emplace_back(tokens * top_k);
      for (int64_t i = 0; i < tokens * top_k; ++i) {
        ids[rank][i] = dice.between(-1, static_cast<int>(experts) - 1);
        if (ids[rank][i] >= 0) choices.push_back({ids[rank][i], rank, i / top_k, i % top_k});
      }
    }
    std::ranges::sort(choices);
  }

  /// The chosen expert's result for the token, by a matmul of its own.
  std::vector<float> result(const Choice& choice) const {
    const int ranks = static_cast<int>(w.size());
    int owner = 0;
    while (shard(experts, ranks, owner).end <= choice.expert) ++owner;
    const int64_t local = choice.expert - shard(experts, ranks, owner).begin;
    const Operand all = w[owner].as_b();
    const Operand b = std::holds_alternative<BlockView>(all)
                          ? Operand(select(std::get<BlockView>(all), 0, local))
                          : Operand(select(std::get<TensorView>(all), 0, local));
    const Tensor y =
        product_of(x[choice.source].as_a(), b, {.bias = select(bias[owner], 0, local)});
    return floats_of(select(y, 0, choice.token));
  }

  /// The weighted sums of one rank's tokens, if the results travel as `dtype`.
  std::vector<float> combined(int rank, const std::vector<float>& weights, DType dtype) const {
    std::vector<float> sums(ids[rank].size() / top_k * n);
    std::vector<bool> is_started(ids[rank].size());
    for (int64_t i = 0; i < std::ssize(ids[rank]); ++i) {
      if (ids[rank][i] < 0) continue;
      const int64_t token = i / top_k;
      const std::vector<float> exact = result({ids[rank][i], rank, token, 0});
      const std::vector<float> y = floats_of(TensorView(converted(matrix_of(exact, 1, n), dtype)));
      for (int64_t j = 0; j < n; ++j)
        sums[token * n + j] = (is_started[token] ? sums[token * n + j] : -0.0F) + weights[i] * y[j];
      is_started[token] = true;
    }
    return sums;
  }

  int64_t experts, top_k, n, k;
  std::vector<Values> x;
  std::vector<Values> w;
  std::vector<Tensor> bias;
  std::vector<std::vector<int32_t>> ids;
  std::vector<Choice> choices;
};

void try_layer(Communicator& comm, const Kind& a_kind, const Kind& b_kind, uint64_t seed,
               int64_t experts) {
  const Layer layer(comm, a_kind, b_kind, seed, experts);
  const int rank = comm.rank();
  const Operand x = layer.x[rank].as_a();
  const Operand w = layer.w[rank].as_b(seed % 3 == 0);
  const int64_t tokens = shape_of(x)[0];
  const Route route(comm, {layer.ids[rank].data(), DType::int32, {tokens, layer.top_k}}, experts);

  const Interval own = shard(experts, comm.size(), rank);
  std::vector<int64_t> sizes(own.size());
  std::vector<float> rows;
  std::vector<float> results;
  for (const Choice& choice : layer.choices) {
    if (choice.expert < own.begin || choice.expert >= own.end) continue;
    ++sizes[choice.expert - own.begin];
    const std::vector<float> source = floats_of(layer.x[choice.source].as_a());
    std::copy_n(&source[choice.token * layer.k], layer.k, std::back_inserter(rows));
    std::ranges::copy(layer.result(choice), std::back_inserter(results));
  }
  EXPECT_TRUE(std::ranges::equal(route.group_sizes(), sizes));

  const Values received(a_kind, {route.rows(), layer.k}, seed, true);
  dispatch(comm, route, x, received.as_output());
  EXPECT_TRUE(floats_of(received.as_a()) == rows);

  Dice dice(seed + 1);
  const Options options{{.bias = layer.bias[rank]}, dice.among({0, 1, 3, kMaxRounds})};
  const Output y(any_float(dice), route.rows(), layer.n, seed + rank);
  dispatch_matmul(comm, route, x, w, y, options);
  EXPECT_TRUE(has_bits_of(y, matrix_of(results, std::ssize(results) / layer.n, layer.n)));

  const Tensor weights = random_floats(any_float(dice), {tokens, layer.top_k}, seed + rank);
  const Output separate(any_float(dice), tokens, layer.n, seed);
  combine(comm, route, y, std::nullopt, separate);
  const std::vector<float> ones(tokens * layer.top_k, 1);
  EXPECT_TRUE(
      has_bits_of(separate, matrix_of(layer.combined(rank, ones, y.dtype), tokens, layer.n)));

  const Output fused(any_float(dice), tokens, layer.n, seed);
  matmul_combine(comm, route, received.as_a(), w, weights, fused, options);
  const std::vector<float> sums =
      layer.combined(rank, floats_of(TensorView(weights)), DType::float32);
  EXPECT_TRUE(has_bits_of(fused, matrix_of(sums, tokens, layer.n)));
}

}  // namespace

void try_experts(Communicator& comm, const Kind& a, const Kind& b, uint64_t seed) {
  try_layer(comm, a, b, seed, Dice(seed + 2).among({1, 3, 8, 21}));
}

namespace {

TEST(Experts, EqualOneMatmulForEachChoice) { try_everywhere(try_experts); }

TEST(Experts, FiveHundredAndTwelve) {
  uint64_t seed = 0;
  on_every_job(
      [&](Communicator& comm) { try_layer(comm, {Format::mxfp4}, {Format::mxfp4}, ++seed, 512); });
}

}  // namespace
}  // namespace nibblas::dist
