#include "permute/plan.h"

#include "permute/tiling.h"
#include "support/operands.h"

namespace nibblas::test {
namespace {

using Bytes = std::vector<uint8_t>;

Bytes transposed_codes(const Bytes& codes, const Dims& shape) {
  Bytes out(contiguous_bytes(DType::e2m1, shape.transposed()), 0xEE);
  permute({codes.data(), DType::e2m1, shape}, {-1, -2},
          {out.data(), DType::e2m1, shape.transposed()});
  return out;
}

TEST(PermuteNibbles, PairsAreRemadeAndPaddingIsZero) {
  EXPECT_EQ(transposed_codes({0x21, 0x43}, {2, 2}), (Bytes{0x31, 0x42}));
  EXPECT_EQ(transposed_codes({0x21, 0xF3, 0x54, 0xF6}, {2, 3}), (Bytes{0x41, 0x52, 0x63}));
  EXPECT_EQ(transposed_codes({0x21, 0xF3, 0x54, 0xF6, 0x87, 0xF9}, {3, 3}),
            (Bytes{0x41, 0x07, 0x52, 0x08, 0x63, 0x09}));
}

TEST(PermutePlan, ChoosesByTheMergedAxes) {
  const auto strategy = [](DType dtype, const Dims& shape, const Dims& axes) {
    return name(PermutePlan(dtype, shape, axes).strategy());
  };
  EXPECT_EQ(strategy(DType::float32, {70, 1, 90}, {1, 0, 2}), "copy");
  EXPECT_EQ(strategy(DType::e2m1, {70, 90, 512}, {1, 0, 2}), "rows");
  EXPECT_EQ(strategy(DType::float32, {5, 6}, {1, 0}), "elements");
  EXPECT_EQ(strategy(DType::e2m1, {3, 5001}, {1, 0}), "shuffle");
  EXPECT_EQ(strategy(DType::e2m1, {5001, 27}, {1, 0}), "transpose");
  EXPECT_EQ(strategy(DType::uint8, {5001, 12}, {1, 0}), "transpose");
  EXPECT_EQ(strategy(DType::uint8, {500, 17, 17}, {0, 2, 1}), "transpose");
  EXPECT_EQ(strategy(DType::uint8, {224, 224, 3}, {2, 0, 1}), "shuffle");
  EXPECT_EQ(strategy(DType::e2m1, {701, 903}, {1, 0}), "transpose");
  EXPECT_EQ(strategy(DType::uint8, {224, 224, 3}, {1, 0, 2}), "gather");
  EXPECT_THAT(PermutePlan(DType::uint8, {36, 203, 26, 31}, {3, 0, 1, 2}).explain(),
              testing::HasSubstr("190008 (31 -> 1)"));
}

TEST(PermutePlan, TilesFitTheirTablesAndStagingBuffers) {
  Random random(6);
  int checked = 0;
  for (int i = 0; i < 30'000; ++i) {
    const DType dtype = random.among({DType::e2m1, DType::uint8, DType::float32, DType::int64});
    Dims shape;
    for (int axis = 0; axis < 4; ++axis) {
      shape.push_back(random.between(1, random.among({1, 9, 70, 1400, 4000})));
    }
    const Dims axes = random.among({Dims{0, 1, 3, 2}, Dims{3, 2, 1, 0}, Dims{2, 1, 0, 3}});
    const Dims out_shape = permuted_shape(shape, axes);
    const MovePlan plan(storage_bits(dtype), out_shape,
                        permuted_shape(contiguous_strides(dtype, shape), axes),
                        contiguous_strides(dtype, out_shape), random.coin() ? 0 : kStreamingBytes);
    if (plan.strategy != PermuteStrategy::transpose && plan.strategy != PermuteStrategy::gather) {
      continue;
    }
    ++checked;
    const int64_t rows = most_rows(plan);
    const bool pads_rows = plan.is_buffered && plan.along.pieces > 1;
    const int64_t pitch = plan.bytes_of(pads_rows ? round_up(rows, kTallestBlock) : rows);
    ASSERT_LE(std::max({rows, plan.across.longest(), plan.strip}), kMaxTileSide) << to_string(plan);
    ASSERT_GT(plan.strip, 0) << to_string(plan);
    ASSERT_LE(pitch * plan.strip * plan.batch.longest() + 64, kStagingBytes) << to_string(plan);
  }
  EXPECT_GT(checked, 10'000);
}

TEST(PermutePlan, RunsOnAnyPointers) {
  const PermutePlan plan(DType::uint8, {2, 3}, {1, 0});
  Bytes memory{1, 2, 3, 4, 5, 6, 0, 0, 0, 0, 0, 0};
  plan.run(&memory[0], &memory[6]);
  plan.run(&memory[6], &memory[0]);
  EXPECT_ERROR(plan.run(&memory[0], &memory[5]), ValueError, "overlaps x");
  EXPECT_ERROR(plan.run(nullptr, &memory[0]), ValueError, "x is a null pointer");
  EXPECT_EQ(memory, (Bytes{1, 5, 4, 3, 2, 6, 1, 4, 2, 5, 3, 6}));
}

TEST(PermutePlan, PiecesCoverMoreThanTwoToThe32Elements) {
  const MovePlan plan(8, {300'001, 70'003}, {1, 300'001}, {70'003, 1});
  const MovePiece last = PieceCursor(plan, plan.pieces - 1).next();
  EXPECT_EQ(last.along.end(), 70'003);
  EXPECT_EQ(last.across.end(), 300'001);
}

TEST(PermuteArguments, EmptyTensorsNeedNoMemory) {
  EXPECT_NO_THROW(permute({nullptr, DType::e2m1, {3, 0}}, {1, 0}, {nullptr, DType::e2m1, {0, 3}}));
  EXPECT_NO_THROW(PermutePlan(DType::int8, {0, 5}, {1, 0}).run(nullptr, nullptr));
}

TEST(PermuteArguments, ErrorsLeaveTheOutputUntouched) {
  const Bytes input(6, 1);
  Bytes output(12, 0x5A);
  const TensorView x(input.data(), DType::uint8, {2, 3});
  const MutableTensorView out(output.data(), DType::uint8, {3, 2});
  EXPECT_ERROR(permute(x, {1, -1}, out), ValueError, "axis 1 is repeated");
  EXPECT_ERROR(permute(x, {2, 0}, out), ValueError, "axis 2 is out of range");
  EXPECT_ERROR(permute(x, {1, -3}, out), ValueError, "axis -3 is out of range");
  EXPECT_ERROR(permute(x, {0}, out), ValueError, "must name each axis");
  EXPECT_ERROR(permute(x, {0, 1}, out), ValueError, "out has shape [3, 2]");
  EXPECT_ERROR(permute(x, {1, 0}, {out.data, DType::int8, out.shape}), TypeError, "out is int8");
  EXPECT_ERROR(permute(x, {1, 0}, {out.data, x.dtype, out.shape, {1, 1}}), ValueError, "itself");
  EXPECT_ERROR(permute({&output[5], x.dtype, x.shape}, {1, 0}, out), ValueError, "overlaps x");
  EXPECT_ERROR(permute({nullptr, x.dtype, x.shape}, {1, 0}, out), ValueError, "null pointer");
  EXPECT_ERROR(permute(x, {1, 0}, out, {.threads = -1}), ValueError, "threads must be");
  EXPECT_EQ(output, Bytes(12, 0x5A));
}

}  // namespace
}  // namespace nibblas::test
