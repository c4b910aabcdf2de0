#include <set>

#include "support/operands.h"

namespace nibblas::test {
namespace {

class MatmulArguments : public testing::Test {
 protected:
  void SetUp() override { std::memset(out.data, 0x5A, out.bytes()); }

  void TearDown() override {
    const std::string_view bytes(static_cast<char*>(out.data), out.bytes());
    EXPECT_EQ(bytes.find_first_not_of('\x5A'), std::string_view::npos) << "the output was touched";
  }

  const BlockTensor a{{Format::mxfp4, {4, 64}, 1}};
  const BlockTensor b{{Format::mxfp4, {64, 6}, 0}};
  const Tensor out{DType::float32, {4, 6}};
};

TEST_F(MatmulArguments, OperandsMustBeBlockedAlongK) {
  EXPECT_ERROR(matmul(BlockTensor({Format::mxfp4, {4, 64}, 0}), b, out), ValueError, "axis=-1");
  EXPECT_ERROR(matmul(a, BlockTensor({Format::mxfp4, {6, 64}, 1}), out), ValueError, ".T or .mT");
  EXPECT_ERROR(pack(a), ValueError, "axis=-2");
}

TEST_F(MatmulArguments, ShapesMustAgree) {
  EXPECT_ERROR(matmul(a, BlockTensor({Format::mxfp4, {32, 6}, 0}), out), ValueError,
               "[4, 64] and b has shape [32, 6]");
  EXPECT_ERROR(matmul(a, b, out.transposed()), ValueError, "out has shape [6, 4]");
  EXPECT_ERROR(matmul(Tensor(DType::float32, {}), b, out), ValueError, "a has no axes");
  EXPECT_ERROR(matmul_shape({2, 4, 64}, {3, 64, 6}), ValueError, "do not broadcast");
  EXPECT_ERROR(matmul_shape({4, 64}, {64, 5}, Activation::swiglu_oai), ValueError, "an even N");
  EXPECT_ERROR(matmul(a, b, out, {.residual = Tensor(DType::float32, {3, 6})}), ValueError,
               "residual has shape [3, 6]");
  EXPECT_ERROR(matmul(a, b, out, {.bias = Tensor(DType::float32, {4})}), ValueError,
               "bias has shape [4]");
}

TEST_F(MatmulArguments, TypesMustFit) {
  EXPECT_ERROR(matmul(a, b, Tensor(DType::e2m1, {4, 6})), TypeError, "out must be float32");
  EXPECT_ERROR(matmul(a, b, out, {.bias = Tensor(DType::e2m1, {6})}), TypeError, "bias must be");
  EXPECT_ERROR(matmul(Tensor(DType::e4m3, {4, 64}), b, out), TypeError, "a must be float32");
  EXPECT_ERROR(matmul(pack(b), b, out), TypeError, "only the right operand");
}

TEST_F(MatmulArguments, MemoryMustBeUsable) {
  EXPECT_ERROR(matmul(BlockView(a.spec(), nullptr, a.scales), b, out), ValueError, "null pointer");
  EXPECT_ERROR(matmul(BlockView(a.spec(), a.codes.data, nullptr), b, out), ValueError,
               "null pointer");
  EXPECT_ERROR(matmul(a, BlockView(b.spec(), b.codes.data, out.data), out), ValueError,
               "overlaps b");
  EXPECT_ERROR(matmul(a, b, {out.data, out.dtype, out.shape, {5, 1}}), ValueError,
               "overlaps itself");
  EXPECT_ERROR(matmul(a, b, {out.data, out.dtype, out.shape, {INT64_MAX, 1}}), ValueError,
               "address space");
  const TensorView one_row(out.data, DType::float32, {1, 1}, {INT64_MAX / 2, 1});
  EXPECT_ERROR(matmul(one_row, one_row, Tensor(DType::float32, {1, 1})), ValueError,
               "address space");
  const TensorView empty(nullptr, DType::float32, {2, 0}, {INT64_MAX / 2, 1});
  EXPECT_ERROR(matmul(empty, Tensor(DType::float32, {0, 1}), Tensor(DType::float32, {2, 1})),
               ValueError, "address space");
  BlockView mid_byte = a;
  mid_byte.codes.strides[0] = 33;
  EXPECT_ERROR(matmul(mid_byte, b, out), ValueError, "4-bit codes need");
}

TEST_F(MatmulArguments, SettingsMustBeLegal) {
  EXPECT_ERROR(matmul(a, b, out, {.tiling = Tiling{16, 20, 64}}), ValueError,
               "n must be a multiple of 16");
  EXPECT_ERROR(matmul(a, b, out, {.tiling = Tiling{16, 16, 0}}), ValueError, "k must be");
  EXPECT_ERROR(matmul(a, b, out, {.tiling = Tiling{16, 16, 64, {0, 0}}}), ValueError, "swizzle");
  EXPECT_ERROR(matmul(a, b, out, {}, {.threads = -1}), ValueError, "threads must be");
}

TEST(Tiling, TextRoundTrips) {
  const Tiling tiling{512, 240, 1024, {3, 1}};
  EXPECT_EQ(to_string(tiling), "512x240x1024_swizzle3x1");
  EXPECT_EQ(parse_tiling(to_string(tiling)), tiling);
  EXPECT_EQ(parse_tiling("16x48x64"), (Tiling{16, 48, 64}));
  for (const char* text :
       {"", "16", "16x48x", "16x48x64x", "16x48x64_swizzle3", "1x1x99999999999999999999"}) {
    EXPECT_ERROR(parse_tiling(text), ValueError, "is not a tiling");
  }
}

TEST(Tiling, TheSwizzleIsAscendsAndVisitsEveryTileOnce) {
  using Tile = std::pair<int64_t, int64_t>;
  const auto order = [](Swizzle swizzle, int64_t rows, int64_t columns) {
    std::vector<Tile> tiles;
    for (int64_t i = 0; i < rows * columns; ++i) {
      const auto [row, column] = swizzle.locate(i, rows, columns);
      if (row >= 0 && row < rows && column >= 0 && column < columns)
        tiles.emplace_back(row, column);
    }
    return tiles;
  };
  EXPECT_EQ(order({3, 0}, 4, 2),
            (std::vector<Tile>{{0, 0}, {1, 0}, {2, 0}, {0, 1}, {1, 1}, {2, 1}, {3, 1}, {3, 0}}));
  for (int i = 0; i < 400; ++i) {
    const int rows = 1 + i / 10 % 8;
    const int columns = 1 + i / 80;
    const std::vector<Tile> tiles = order({1 + i % 5, i / 5 % 2}, rows, columns);
    EXPECT_EQ(std::ssize(std::set(tiles.begin(), tiles.end())), rows * columns);
  }
}

}  // namespace
}  // namespace nibblas::test
