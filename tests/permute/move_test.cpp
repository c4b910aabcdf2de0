// Every strategy against a reference that moves one nibble or element at a time.

#include "permute/move.h"

#include <map>
#include <numeric>

#include "support/operands.h"

namespace nibblas::test {
namespace {

constexpr DType kOneOfEachSize[] = {DType::e2m1,    DType::uint8, DType::bfloat16,
                                    DType::float32, DType::int64, DType::complex128};

struct Case {
  DType dtype;
  Dims shape;
  Dims axes;
  Dims x_strides = contiguous_strides(dtype, shape);
  Dims out_strides = contiguous_strides(dtype, permuted_shape(shape, axes));
  /// Bytes between each tensor's end and a page that faults.
  int x_slack = 0;
  int out_slack = 0;
};

/// Random bytes under a view, with 64 more before it and `slack` after it.
struct Memory {
  Memory(int bits, const Dims& shape, const Dims& strides, int slack, uint64_t seed) {
    int64_t below = 0;
    int64_t above = 1;
    for (int i = 0; i < shape.size(); ++i) {
      (strides[i] < 0 ? below : above) += std::abs(strides[i]) * (shape[i] - 1);
    }
    origin = 64 + (below * bits + 7) / 8;
    size = origin + (above * bits + 7) / 8 + slack;
    bytes = guarded_memory(size);
    for (uint8_t& byte : std::span(bytes.get(), size)) {
      seed = seed * 6364136223846793005 + 1442695040888963407;
      byte = seed >> 56;
    }
  }

  uint8_t* data() const { return bytes.get() + origin; }

  int64_t origin;
  int64_t size;
  std::shared_ptr<uint8_t> bytes;
};

void set_nibble(uint8_t* data, int64_t at, int value) {
  data[at >> 1] = at % 2 == 0 ? (data[at >> 1] & 0xF0) | value : (data[at >> 1] & 0xF) | value << 4;
}

/// The output axis whose rows are odd and all start on a byte, or -1.
int padded_axis(const Dims& shape, const Dims& strides) {
  for (int row = 0; row < shape.size(); ++row) {
    bool is_padded = strides[row] == 1 && shape[row] % 2 == 1;
    for (int i = 0; i < shape.size(); ++i) {
      is_padded &= i == row || shape[i] == 1 || strides[i] % 2 == 0;
    }
    if (is_padded) return row;
  }
  return -1;
}

void reference_permute(const Case& job, const uint8_t* x, uint8_t* out) {
  const int rank = job.shape.size();
  const int size = storage_bits(job.dtype) / 8;
  Dims shape;
  for (const int64_t axis : job.axes) shape.push_back(job.shape[static_cast<int>(axis)]);
  const int padded = padded_axis(shape, job.out_strides);
  Dims index = Dims::filled(rank, 0);
  for (int64_t left = element_count(shape); left > 0; --left) {
    int64_t from = 0;
    int64_t to = 0;
    for (int i = 0; i < rank; ++i) {
      from += index[i] * job.x_strides[static_cast<int>(job.axes[i])];
      to += index[i] * job.out_strides[i];
    }
    if (size > 0) {
      std::memcpy(out + to * size, x + from * size, size);
    } else {
      set_nibble(out, to, from % 2 == 0 ? x[from >> 1] & 0xF : x[from >> 1] >> 4);
      if (rank == 0 || (padded >= 0 && index[padded] == shape[padded] - 1)) {
        set_nibble(out, to + 1, 0);
      }
    }
    for (int i = rank - 1; i >= 0 && ++index[i] == shape[i]; --i) index[i] = 0;
  }
}

MovePlan streamed_plan(const Case& job) {
  return {storage_bits(job.dtype), permuted_shape(job.shape, job.axes),
          permuted_shape(job.x_strides, job.axes), job.out_strides, 0};
}

/// Runs the case through the cache, and then past it as if it were large.
testing::AssertionResult moves_right(const Case& job, const Context& context) {
  const int bits = storage_bits(job.dtype);
  const Dims shape = permuted_shape(job.shape, job.axes);
  const Memory x(bits, job.shape, job.x_strides, job.x_slack, 1);
  const Memory expected(bits, shape, job.out_strides, job.out_slack, 2);
  reference_permute(job, x.data(), expected.data());
  const MovePlan streamed = streamed_plan(job);

  for (const bool streams : {false, true}) {
    const Memory out(bits, shape, job.out_strides, job.out_slack, 2);
    if (streams) {
      move(streamed, x.data(), out.data(), context);
    } else {
      permute({x.data(), job.dtype, job.shape, job.x_strides}, job.axes,
              {out.data(), job.dtype, shape, job.out_strides}, context);
    }
    if (std::memcmp(out.bytes.get(), expected.bytes.get(), out.size) == 0) continue;
    return testing::AssertionFailure()
           << PermutePlan(job.dtype, job.shape, job.axes, job.x_strides, job.out_strides).explain()
           << (streams ? "is right, but not\n" + to_string(streamed) : "is wrong");
  }
  return testing::AssertionSuccess();
}

Dims random_axes(Random& random, int rank) {
  Dims axes = Dims::filled(rank, 0);
  std::iota(axes.begin(), axes.end(), 0);
  for (int i = 1; i < rank; ++i) std::swap(axes[i], axes[random.between(0, i)]);
  return axes;
}

/// In any order, with gaps and reversals. An input may also repeat itself.
Dims random_strides(Random& random, DType dtype, const Dims& shape, bool is_input) {
  Dims strides = shape;
  int64_t stride = random.among({1, 1, 1, 1, 2, 3});
  const bool whole_bytes = storage_bits(dtype) == 4 && random.between(0, 3) > 0;
  for (const int64_t index : random_axes(random, shape.size())) {
    const int axis = static_cast<int>(index);
    strides[axis] = stride * random.among({1, 1, 1, 1, -1, is_input ? 0 : 1});
    stride = stride * shape[axis] + random.among({0, 0, 0, 1, 6});
    if (whole_bytes) stride += stride % 2;
  }
  return strides;
}

Case random_case(Random& random, DType dtype) {
  Dims shape;
  int64_t room = int64_t{random.among({2'000, 100'000, 400'000})} / storage_bits(dtype);
  for (int left = random.among({0, 1, 2, 2, 3, 3, 4, 5, 7, kMaxRank}); left > 0; --left) {
    const int most = left > 4 ? 3 : random.among({4, 9, 40, 200, left == 1 ? 3000 : 70});
    shape.push_back(random.between(1, static_cast<int>(std::clamp<int64_t>(room, 1, most))));
    room /= shape.back();
  }
  shape = permuted_shape(shape, random_axes(random, shape.size()));
  Case job{dtype, shape, random_axes(random, shape.size())};
  if (random.between(0, 2) == 0) job.x_strides = random_strides(random, dtype, shape, true);
  if (random.between(0, 2) == 0) {
    job.out_strides = random_strides(random, dtype, permuted_shape(shape, job.axes), false);
  }
  job.x_slack = random.among({0, 0, 1, 7});
  job.out_slack = random.coin() ? 0 : random.between(1, 64);
  return job;
}

ON_EVERY_ISA(Permute);

TEST_P(Permute, RandomShapesAndStridesReachEveryStrategy) {
  Random random(4);
  std::map<PermuteStrategy, int> uses;
  for (int i = 0; i < 3000; ++i) {
    const Case job = random_case(random, kOneOfEachSize[i % 6]);
    ASSERT_TRUE(moves_right(job, context(random.between(1, 2))));
    ++uses[PermutePlan(job.dtype, job.shape, job.axes, job.x_strides, job.out_strides).strategy()];
  }
  EXPECT_EQ(uses.size(), 6U);
  for (const auto& [strategy, count] : uses) EXPECT_GT(count, 25) << name(strategy);
}

TEST_P(Permute, BothSidesOfEveryVectorEdge) {
  for (const DType dtype : kOneOfEachSize) {
    const int64_t block = 128 / storage_bits(dtype);
    for (const int64_t rows : {block, 2 * block, 9 * block}) {
      for (const int64_t columns : {block, 2 * block, 4 * block, 5 * block, 8 * block}) {
        for (int i = 0; i < 9; ++i) {
          const Dims shape{2, std::max<int64_t>(rows + i / 3 - 1, 1),
                           std::max<int64_t>(columns + i % 3 - 1, 1)};
          ASSERT_TRUE(moves_right({dtype, shape, {0, 2, 1}}, context()));
        }
      }
    }
  }
}

TEST_P(Permute, BothSidesOfEveryCut) {
  for (const DType dtype : kOneOfEachSize) {
    const MovePlan large(storage_bits(dtype), {8192, 8192}, {1, 8192}, {8192, 1});
    const int64_t rows = large.along.step;
    const int64_t columns = large.across.step;
    for (const int64_t more : {-1, 0, 1}) {
      for (const Dims& shape : {Dims{2 * rows + more, columns / 4 + more},
                                Dims{rows * 9 / 4 + more, columns * 5 / 4 + more}}) {
        Case job{dtype, shape, {1, 0}};
        job.out_slack = 24;
        ASSERT_TRUE(moves_right(job, context(2)));
      }
    }
  }
}

TEST_P(Permute, ShortAxes) {
  for (const DType dtype : kOneOfEachSize) {
    const int64_t most = std::max(128 / storage_bits(dtype), 16) + 1;
    for (int64_t n = 2; n <= most; ++n) {
      const int64_t length = 601 + n / 2 % 2;
      ASSERT_TRUE(moves_right({dtype, {2, length, n}, {0, 2, 1}}, context()));
      ASSERT_TRUE(moves_right({dtype, {2, n, length}, {0, 2, 1}}, context()));
      ASSERT_TRUE(moves_right({dtype, {2 * most / n + 20, n, n}, {0, 2, 1}}, context()));
      ASSERT_TRUE(moves_right({dtype, {301, 2 + n % 3, n}, {0, 2, 1}}, context()));
    }
  }
}

TEST_P(Permute, ShortAxesOfManyPieces) {
  for (const DType dtype : {DType::e2m1, DType::uint8, DType::int64}) {
    for (const int64_t n : {2, 3, 8, 11}) {
      const int64_t length = 84'001 / storage_bits(dtype) + n % 2;
      ASSERT_TRUE(moves_right({dtype, {length, n}, {1, 0}}, context(2)));
      ASSERT_TRUE(moves_right({dtype, {n, length}, {1, 0}}, context(2)));
      ASSERT_TRUE(moves_right({dtype, {length / 8, n, 5}, {0, 2, 1}}, context(2)));
    }
  }
}

TEST_P(Permute, ShortOddRowsOfNibblesJoinTheNextAxis) {
  const std::pair<int64_t, int64_t> rows[] = {{1, 40}, {3, 300}, {9, 7},   {40, 1},
                                              {64, 5}, {1, 3},   {45, 27}, {127, 129}};
  for (const auto& [out, in] : rows) {
    const int64_t middle = 2000 / (out + in);
    for (const Dims& axes : {Dims{3, 2, 1, 0}, Dims{2, 3, 1, 0}, Dims{3, 1, 2, 0}}) {
      const Case job{DType::e2m1, {out, middle, 11, in}, axes};
      if (axes[1] == 2) {
        const MovePlan plan = streamed_plan(job);
        EXPECT_TRUE(plan.along.has_filler || plan.across.has_filler) << to_string(plan);
      }
      ASSERT_TRUE(moves_right(job, context(2)));
    }
  }
}

TEST_P(Permute, KeptOddRowsOfNibblesThatFillALane) {
  for (const int64_t row : {1, 3, 7, 15}) {
    for (const int64_t rows : {int64_t{19}, 1030 / row}) {
      const Case job{DType::e2m1, {rows, 131, row}, {1, 0, 2}};
      EXPECT_EQ(streamed_plan(job).strategy, PermuteStrategy::transpose);
      ASSERT_TRUE(moves_right(job, context()));
    }
  }
}

TEST_P(Permute, BufferedTilesOfEveryRaggedWidth) {
  Random random(5);
  for (const DType dtype : std::span(kOneOfEachSize, 5)) {
    const int bits = storage_bits(dtype);
    for (int64_t width = 512 / bits; width <= 1024 / bits; ++width) {
      Case job{dtype, {3, random.between(66, 130), width}, {0, 2, 1}};
      job.out_slack = random.between(0, 63);
      ASSERT_TRUE(streamed_plan(job).is_buffered);
      ASSERT_TRUE(moves_right(job, context(1)));
    }
  }
}

TEST_P(Permute, TilesThatSpanSeveralAxes) {
  for (const DType dtype : kOneOfEachSize) {
    const int64_t inner = 2 + 256 / storage_bits(dtype);
    for (const int slack : {0, 40}) {
      Case job{dtype, {inner, 19, 17, inner}, {3, 2, 1, 0}};
      job.out_slack = slack;
      ASSERT_TRUE(moves_right(job, context(2)));
    }
  }
}

TEST_P(Permute, KeptRowsOfEverySizeClass) {
  for (int64_t edge = 4; edge <= 1 << 16; edge *= 2) {
    for (const int64_t row : {edge - 2, edge - 1, edge, edge + 1, edge * 3 / 2 - 2, edge * 3 / 2}) {
      const int64_t rows = edge > 8192 ? 2 : edge > 64 ? 19 : 601;
      ASSERT_TRUE(
          moves_right({DType::e2m1, {rows, edge > 8192 ? 2 : 5, row}, {1, 0, 2}}, context()));
    }
  }
}

TEST_P(Permute, OffsetsPassTwoToThe32) {
  constexpr int64_t kFar = (int64_t{1} << 32) + 6;
  const auto x = sparse_memory(40 * kFar);
  const auto out = sparse_memory(40 * kFar);
  for (int i = 0; i < 1600; ++i) x.get()[i / 40 * kFar + i % 40] = i % 251;
  permute({x.get(), DType::uint8, {40, 40}, {kFar, 1}}, {1, 0},
          {out.get(), DType::uint8, {40, 40}, {kFar, 1}}, context());
  for (int i = 0; i < 1600; ++i) ASSERT_EQ(out.get()[i % 40 * kFar + i / 40], i % 251);
}

}  // namespace
}  // namespace nibblas::test
