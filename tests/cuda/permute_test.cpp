#include <numeric>

#include "cuda/mirror.h"
#include "formats/block_views.h"

namespace nibblas::test {
namespace {

constexpr DType kEverySize[] = {DType::e2m1,    DType::uint8,   DType::bfloat16,
                                DType::float32, DType::float64, DType::complex128};

template <class View, class Out>
testing::AssertionResult same_permute(const View& x, const Dims& axes, const Out& out) {
  Mirror mirror;
  cuda::permute(mirror(x), axes, mirror(out), nullptr);
  permute(x, axes, out, {.threads = 1});
  return mirror.matches_host() << " by " << to_string(axes);
}

Dims shuffled_axes(Dice& dice, int rank) {
  Dims axes = Dims::filled(rank, 0);
  std::iota(axes.begin(), axes.end(), 0);
  for (int i = 1; i < rank; ++i) std::swap(axes[i], axes[dice.between(0, i)]);
  return axes;
}

/// A view of this shape in new memory, which may have gaps, a reversed axis and any alignment.
MutableTensorView scattered(Dice& dice, DType dtype, const Dims& shape, std::vector<Tensor>& kept) {
  Dims whole = shape;
  const int step = shape.empty() ? 1 : dice.among({1, 1, 1, 2});
  for (int64_t& extent : whole) extent += dice.among({0, 0, 1, 2});
  if (!shape.empty()) whole.back() *= step;
  MutableTensorView view(nullptr, dtype, shape, contiguous_strides(dtype, whole));
  if (!shape.empty()) view.strides.back() = step;
  kept.push_back(random_bytes(dice, DType::uint8, {contiguous_bytes(dtype, whole) + 16}));
  int64_t offset = dice.among({0, 0, 1, 4, 8});
  if (shape.size() > 1 && shape[0] > 0 && dice.between(0, 3) == 0) {
    offset += (shape[0] - 1) * view.strides[0] * storage_bits(dtype) / 8;
    view.strides[0] *= -1;
  }
  view.data = cuda::bytes_of(kept.back().data) + offset;
  return view;
}

TEST(CudaPermute, TransposesOnBothSidesOfEachTileEdge) {
  Dice dice(1);
  for (const DType dtype : kEverySize) {
    const int64_t side = std::max(1024 / storage_bits(dtype), 16);
    for (const int64_t rows : {int64_t{15}, int64_t{16}, side - 1, side, side + 1, side + 32}) {
      for (const int64_t columns : {int64_t{15}, side - 1, side, side + 2, side + 32}) {
        const Tensor x = random_bytes(dice, dtype, {rows, columns});
        EXPECT_TRUE(same_permute(x, {1, 0}, random_bytes(dice, dtype, {columns, rows})))
            << name(dtype) << to_string(x.shape);
      }
    }
  }
}

TEST(CudaPermute, TakesAnyRankStridesAndAlignment) {
  Dice dice(2);
  for (int turn = 0; turn < 900; ++turn) {
    const DType dtype = turn % 3 == 0 ? DType::e2m1 : kEverySize[dice.between(0, 5)];
    Dims shape = Dims::filled(dice.between(0, 4), 0);
    for (int64_t& extent : shape) extent = dice.among({1, 2, 3, 4, 5, 16, 17, 32, 35});
    if (element_count(shape) > 12000) continue;
    if (turn % 100 == 1 && !shape.empty()) shape[0] = 0;
    const Dims axes = shuffled_axes(dice, shape.size());
    std::vector<Tensor> kept;
    MutableTensorView x = scattered(dice, dtype, shape, kept);
    if (turn % 10 == 0 && shape.size() > 1) x.strides[shape.size() - 2] = 0;
    const MutableTensorView out = scattered(dice, dtype, permuted_shape(shape, axes), kept);
    EXPECT_TRUE(same_permute(x, axes, out))
        << name(dtype) << to_string(shape) << to_string(x.strides) << to_string(out.strides);
  }
}

TEST(CudaPermute, TakesSixteenAxes) {
  Dice dice(3);
  const Dims shape = Dims::filled(kMaxRank, 2);
  Dims axes = shape;
  std::iota(std::reverse_iterator(axes.end()), std::reverse_iterator(axes.begin()), 0);
  EXPECT_TRUE(same_permute(random_bytes(dice, DType::uint8, shape), axes,
                           random_bytes(dice, DType::uint8, shape)));
}

TEST(CudaPermute, MovesScalesBetweenLayouts) {
  Dice dice(4);
  const auto layout_for = [&](const BlockSpec& spec) {
    const auto layout = static_cast<ScaleLayout>(dice.between(0, 3));
    return has_layout(spec.format, layout, 3, spec.axis) ? layout : ScaleLayout::plain;
  };
  for (int turn = 0; turn < 90; ++turn) {
    BlockSpec spec{all_formats()[turn % 9],
                   {2, dice.among({3, 33, 130}), dice.among({17, 64, 97})}};
    spec.axis = dice.between(0, 2);
    spec.layout = layout_for(spec);
    if (spec.format == Format::nvfp4 && dice.coin()) spec.global_scope = GlobalScope::row;
    const BlockTensor x = random_blocks(dice, spec);
    const Dims axes = shuffled_axes(dice, 3);
    BlockSpec permuted = permuted_spec(x, axes);
    permuted.layout = layout_for(permuted);
    EXPECT_TRUE(same_permute(x, axes, random_blocks(dice, permuted))) << "turn " << turn;
  }
}

TEST(CudaPermute, RefusesHostMemoryAndWrongShapes) {
  Dice dice(5);
  const Tensor x = random_bytes(dice, DType::uint8, {2, 3});
  const Tensor out = random_bytes(dice, DType::uint8, {3, 2});
  Mirror mirror;
  EXPECT_ERROR(cuda::permute(x, {1, 0}, mirror(out), nullptr), ValueError, "x is not in device");
  EXPECT_ERROR(cuda::permute(mirror(x), {1, 0}, out, nullptr), ValueError, "out is not in device");
  EXPECT_ERROR(cuda::permute(mirror(x), {0, 1}, mirror(out), nullptr), ValueError, "out has shape");
  EXPECT_TRUE(mirror.matches_host());
}

}  // namespace
}  // namespace nibblas::test
