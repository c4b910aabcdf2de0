#include "aclnn/operand.h"
#include "aclnnop/aclnn_batch_matmul.h"
#include "aclnnop/aclnn_matmul.h"
#include "aclnnop/aclnn_mm.h"
#include "aclnnop/aclnn_quant_matmul_v5.h"
#include "aclnnop/aclnn_quant_matmul_weight_nz.h"
#include "aclnnop/aclnn_trans_quant_param_v2.h"
#include "aclnnop/aclnn_weight_quant_batch_matmul_v2.h"

namespace nibblas::test {
namespace {

constexpr int64_t kMxGroups = 4295032864;

TEST(AclnnMatmul, MultipliesViewsAndBroadcasts) {
  for (const aclDataType dtype : {ACL_FLOAT, ACL_FLOAT16, ACL_BF16}) {
    const Data a = Data::random(dtype, {5, 9}).padded(2);
    const Data b = Data::random(dtype, {7, 9}).swapped(0);
    for (int8_t math = 0; math <= 4; ++math) {
      const Data out = Data(dtype, {5, 7}).padded();
      EXPECT_OK(RUN(Mm, a, b, out, math));
      EXPECT_TRUE(is_product(out, {a}, {b, {}, false}));
    }
    const Data stack = Data::random(dtype, {3, 9, 7});
    const Data left = Data::random(dtype, {1, 5, 9});
    const Data batch(ACL_FLOAT, {3, 5, 7});
    EXPECT_OK(RUN(BatchMatMul, left, stack, batch, 0));
    EXPECT_TRUE(is_product(batch, {left}, {stack, {}, false}));
    const Data deep = Data::random(ACL_FLOAT, {2, 1, 2, 1, 5, 9});
    const Data all(ACL_FLOAT, {2, 1, 2, 3, 5, 7});
    EXPECT_OK(RUN(Matmul, deep, stack, all, 1));
    EXPECT_TRUE(is_product(all, {deep}, {stack, {}, false}));
  }
}

TEST(AclnnMatmul, CubeMathTypeSetsThePrecision) {
  const auto dot = [](const std::vector<uint64_t>& bits, const Shape& ones, int8_t math) {
    const Data out(ACL_FLOAT, Shape(ones.size() - 1, 1));
    EXPECT_OK(RUN(Matmul, Data::of(ACL_FLOAT, {3}, bits), Data::of(ACL_FLOAT, ones, {0x3F800000}),
                  out, math));
    return out.value({0});
  };
  EXPECT_EQ(dot({0x3F800001, 0, 0}, {3, 1}, 0), 1 + 0x1p-23);
  EXPECT_EQ(dot({0x3F800001, 0, 0}, {3, 1}, 2), 1);
  EXPECT_EQ(dot({0x3F800001, 0, 0}, {3}, 2), 1 + 0x1p-23);
  EXPECT_EQ(dot({0x4E800000, 0x3F800000, 0xCE800000}, {3, 1}, 4), 1);  // 2^30 + 1 - 2^30
}

TEST(AclnnMatmul, Refuses) {
  const Data square(ACL_FLOAT, {2, 2});
  const Data out(ACL_FLOAT, {2, 2});
  const Data cube(ACL_FLOAT, {2, 2, 2});
  EXPECT_NULL_POINTER(RUN(Matmul, square, nullptr, out, 0), "mat2");
  EXPECT_INVALID(RUN(Matmul, square, Data(ACL_FLOAT, {3, 2}), out, 0), "their K differ");
  EXPECT_INVALID(RUN(Matmul, square, cube, out, 0), "must have shape [2, 2, 2]");
  EXPECT_INVALID(RUN(Matmul, Data(ACL_FLOAT, Shape(7, 2)), square, out, 0), "from 1 to 6");
  EXPECT_INVALID(RUN(Matmul, Data(ACL_INT8, {2, 2}), square, out, 0), "self is int8");
  EXPECT_INVALID(RUN(Matmul, square, square, Data(ACL_INT32, {2, 2}), 0), "out is int32");
  EXPECT_INVALID(RUN(Matmul, square, square.nz(8), out, 0), "must be ND");
  EXPECT_INVALID(RUN(Matmul, square, square, out, 5), "cubeMathType");
  EXPECT_INVALID(RUN(Mm, cube, square, out, 0), "rank must be 2");
  EXPECT_INVALID(RUN(BatchMatMul, cube, square, out, 0), "rank must be 3");
  const OnChip chip("ascend910b");
  EXPECT_OK(RUN(Mm, Data(ACL_FLOAT16, {2, 2}), square, out, 0));
  EXPECT_INVALID(RUN(Mm, Data(ACL_BF16, {2, 2}), square, out, 0), "bfloat16 by float32");
}

struct Product {
  Operand a;
  Operand b;
  Data out;
  std::optional<Data> bias = {};
  int64_t groups = kMxGroups;

  aclnnStatus v5() const {
    return RUN(QuantMatmulV5, a.codes, b.codes, or_null(a.scales), or_null(b.scales), nullptr,
               nullptr, nullptr, nullptr, or_null(bias), !a.k_last, b.k_last, groups, out);
  }
  aclnnStatus weight_nz(const Data& x2) const {
    return RUN(QuantMatmulWeightNz, a.codes, x2, *a.scales, *b.scales, nullptr, nullptr, nullptr,
               nullptr, or_null(bias), !a.k_last, b.k_last, groups, out);
  }
  aclnnStatus weight_nz() const { return weight_nz(b.codes.nz(32)); }
  bool is_right() const { return is_product(out, a, b, bias); }
};

/// Stored as [M, K] and [N, K].
Product product(aclDataType a, aclDataType b, int64_t m, int64_t n, int64_t k) {
  return {Operand::mx(a, {m, k}), Operand::mx(b, {n, k}), Data(ACL_BF16, {m, n})};
}

TEST(AclnnQuantMatmul, TakesEveryOrientationByFlagOrByView) {
  for (int choice = 0; choice < 32; ++choice) {
    const auto bit = [&](int index) { return (choice >> index & 1) != 0; };
    const int64_t k = bit(0) ? 70 : 130;
    Operand a =
        Operand::mx(bit(0) ? kFp4 : ACL_FLOAT8_E5M2, bit(1) ? Shape{4, k} : Shape{k, 4}, bit(1));
    Operand b = Operand::mx(bit(0) ? kFp4 : kFp8, bit(2) ? Shape{6, k} : Shape{k, 6}, bit(2));
    a = bit(3) ? a.padded(1).transposed() : a;
    b = bit(4) ? b.transposed() : b.padded(2);
    const aclDataType dtype = choice % 3 == 0   ? ACL_FLOAT
                              : choice % 3 == 1 ? ACL_BF16
                                                : ACL_FLOAT16;
    const Product call{a, b, Data(dtype, {4, 6}).padded(), Data::random(ACL_FLOAT, {6})};
    EXPECT_OK(call.v5());
    EXPECT_TRUE(call.is_right()) << choice;
  }
}

TEST(AclnnQuantMatmul, BroadcastsBatches) {
  Product call{Operand::mx(kFp4, {3, 5, 66}), Operand::mx(kFp4, {1, 66, 4}, false),
               Data(ACL_FLOAT, {3, 5, 4}), Data::random(ACL_FLOAT, {3, 1, 4})};
  EXPECT_OK(call.v5());
  EXPECT_TRUE(call.is_right());
  call.b = Operand::mx(kFp4, {2, 1, 4, 66});
  call.out = Data(ACL_FLOAT, {2, 3, 5, 4});
  EXPECT_INVALID(call.v5(), "bias has shape [3, 1, 4], but must have shape [4]");
  call.bias.reset();
  EXPECT_OK(call.v5());
  EXPECT_TRUE(call.is_right());
  EXPECT_OK(call.weight_nz());
  EXPECT_TRUE(call.is_right());
}

TEST(AclnnQuantMatmul, TakesNzWeightsOfAnyC0) {
  for (const aclDataType dtype : {kFp4, kFp8}) {
    for (const bool k_last : {false, true}) {
      const Operand b = Operand::mx(dtype, k_last ? Shape{18, 70} : Shape{70, 18}, k_last);
      for (const int c0 : {8, 32, 64}) {
        const Product call{Operand::mx(dtype, {3, 70}), b, Data(ACL_FLOAT, {3, 18})};
        EXPECT_OK(call.weight_nz(b.codes.nz(c0)));
        EXPECT_TRUE(call.is_right());
        const Product viewed{call.a, b.transposed(), Data(ACL_FLOAT, {3, 18})};
        EXPECT_OK(viewed.weight_nz(b.codes.nz(c0).swapped(0)));
        EXPECT_TRUE(viewed.is_right());
      }
    }
  }
}

TEST(AclnnQuantMatmul, MultipliesFp8ByFp4) {
  Product call = product(kFp8, kFp4, 3, 24, 72);
  call.bias = Data::random(ACL_BF16, {1, 24});
  call.groups = 32;
  Data floats(ACL_FLOAT, {24, 9});
  floats.bytes() = call.b.codes.bytes();
  for (int form = 0; form < 3; ++form) {
    call.out = Data(ACL_BF16, call.out.shape);
    EXPECT_OK(form == 0
                  ? call.v5()
                  : call.weight_nz(form == 1 ? call.b.codes.nz(32, ACL_FORMAT_FRACTAL_NZ_C0_32)
                                             : floats.nz(4, ACL_FORMAT_FRACTAL_NZ_C0_4)));
    EXPECT_TRUE(call.is_right()) << form;
  }
  call.bias = Data(ACL_BF16, {24});
  EXPECT_INVALID(call.v5(), "must have shape [1, 24]");
  call.bias = Data(ACL_FLOAT, {1, 24});
  EXPECT_INVALID(call.v5(), "bias is float32, but must be bfloat16");
  call.b = Operand::mx(kFp4, {72, 24}, false);
  EXPECT_INVALID(call.v5(), "x2 as [N, K]");
  call.out = Data(ACL_FLOAT, call.out.shape);
  EXPECT_INVALID(call.v5(), "out is float32");
  EXPECT_INVALID(product(kFp8, kFp4, 3, 8, 68).v5(), "K to be a multiple of 8");
  EXPECT_OK(product(kFp8, kFp4, 3, 4, 64).v5());
  EXPECT_INVALID(product(kFp8, kFp4, 3, 4, 64).weight_nz(), "N to be a multiple of 8");
}

TEST(AclnnQuantMatmul, RefusesTypesAndExtents) {
  EXPECT_INVALID(product(ACL_FLOAT4_E1M2, ACL_FLOAT4_E1M2, 2, 2, 64).v5(), "x1 is e1m2");
  EXPECT_INVALID(product(kFp4, kFp8, 2, 2, 64).v5(), "x2 is e4m3");
  EXPECT_INVALID(product(ACL_FLOAT8_E5M2, kFp4, 2, 2, 64).v5(), "x2 is e2m1");
  EXPECT_OK(product(kFp4, kFp4, 1, 3, 4).v5());
  EXPECT_OK(product(kFp4, kFp4, 0, 3, 4).v5());
  EXPECT_OK(product(kFp8, kFp8, 3, 1, 1).v5());
  EXPECT_INVALID(product(kFp4, kFp4, 2, 2, 2).v5(), "K is 2");
  EXPECT_INVALID(product(kFp8, kFp8, 2, 2, 0).v5(), "K is 0");
  EXPECT_INVALID(product(kFp4, kFp4, 2, 2, 33).v5(), "even extent");
  EXPECT_INVALID(product(kFp8, ACL_FLOAT8_E5M2, 2, 2, 64).weight_nz(), "not e5m2");
  EXPECT_INVALID(product(kFp8, kFp8, 2, 1, 64).weight_nz(), "N of at least 2");
  EXPECT_OK(product(kFp4, kFp4, 2, 2, 64).weight_nz());
  Product call = product(kFp4, kFp4, 2, 2, 64);
  EXPECT_INVALID(call.weight_nz(call.b.codes), "must be NZ");
  call.b = Operand::mx(kFp4, {64, 2}, false);
  EXPECT_INVALID(call.weight_nz(), "N of at least 3");
  call.a = Operand::mx(kFp4, {64, 2}, false);
  EXPECT_INVALID(call.weight_nz(), "must not be transposed");
  call.b = Operand::mx(kFp4, {64, 3}, false);
  EXPECT_INVALID(call.v5(), "x2 has shape [64, 3]");
  const OnChip chip("ascend910b");
  EXPECT_INVALID(product(kFp8, kFp8, 2, 2, 64).v5(), "does not have");
}

TEST(AclnnQuantMatmul, RefusesScalesAndOptions) {
  const Product good = product(kFp4, kFp4, 4, 6, 128);
  const auto with = [&](const std::function<void(Product&)>& change) {
    Product call = good;
    change(call);
    return call.v5();
  };
  EXPECT_NULL_POINTER(with([](Product& p) { p.b.scales.reset(); }), "x2Scale");
  EXPECT_INVALID(with([](Product& p) { p.a.scales.reset(); }), "needs x1Scale");
  EXPECT_INVALID(with([](Product& p) { p.b.scales = Data(ACL_BF16, {6, 4}); }),
                 "does not implement");
  EXPECT_INVALID(with([](Product& p) { p.a.scales->dtype = ACL_UINT8; }), "x1Scale is uint8");
  EXPECT_INVALID(with([](Product& p) { p.a.scales = Data(ACL_FLOAT8_E8M0, {4, 4}); }), "[4, 2, 2]");
  EXPECT_INVALID(with([](Product& p) { p.b.scales = p.b.scales->swapped(0); }), "[6, 2, 2]");
  EXPECT_INVALID(with([](Product& p) { p.b.scales = Data(ACL_FLOAT8_E8M0, {2, 6, 2}).swapped(0); }),
                 "both be transposed");
  EXPECT_INVALID(with([](Product& p) { p.b.codes = p.b.codes.nz(64); }), "must be ND");
  EXPECT_INVALID(with([](Product& p) { p.out = Data(ACL_FLOAT, {6, 4}); }),
                 "must have shape [4, 6]");
  EXPECT_INVALID(with([](Product& p) { p.bias = Data(ACL_BF16, {6}); }), "bias is bfloat16");
  EXPECT_OK(with([](Product& p) { p.bias = Data(ACL_FLOAT, {1, 6}); }));
  EXPECT_OK(with([](Product& p) { p.groups = 0; }));
  for (const int64_t groups :
       {int64_t{64}, kMxGroups + (1 << 16), kMxGroups + (int64_t{1} << 32)}) {
    EXPECT_INVALID(with([&](Product& p) { p.groups = groups; }), "must give [1, 1, 32]");
  }
  Product ragged = product(kFp4, kFp4, 4, 6, 96);
  ragged.groups = 0;
  EXPECT_INVALID(ragged.v5(), "cannot be deduced");
  const auto with_offset = [&](const Data& offset) {
    return RUN(QuantMatmulV5, good.a.codes, good.b.codes, *good.a.scales, *good.b.scales, nullptr,
               nullptr, nullptr, offset, nullptr, false, true, 32, good.out);
  };
  EXPECT_OK(with_offset(Data(ACL_FLOAT, {0})));
  EXPECT_INVALID(with_offset(Data(ACL_FLOAT, {6})), "yOffset must be null");
}

TEST(AclnnTransQuantParam, PacksOffsetsInNineBits) {
  const auto word = [](uint64_t offset) { return 0x40003F800000 | offset << 37; };
  const Data one = Data::of(ACL_FLOAT, {1}, {0x3F800000});
  // 2.5, -1, 1000 and -1000
  const Data offsets = Data::of(ACL_FLOAT, {4}, {0x40200000, 0xBF800000, 0x447A0000, 0xC47A0000});
  const Data words(ACL_UINT64, {4});
  EXPECT_OK(RUN(TransQuantParamV2, one, offsets.padded(), words));
  EXPECT_EQ(words.all_bits(), (std::vector{word(2), word(0x1FF), word(0xFF), word(0x100)}));
  const Data row(ACL_INT64, {1, 4});
  EXPECT_OK(RUN(TransQuantParamV2, Data::of(ACL_FLOAT, {1, 4}, {0x3F800000}), one, row));
  EXPECT_EQ(row.all_bits(), std::vector(4, word(1)));

  EXPECT_INVALID(RUN(TransQuantParamV2, Data(ACL_FLOAT, {3}), offsets, words), "offset has shape");
  EXPECT_INVALID(RUN(TransQuantParamV2, Data(ACL_FLOAT, {2, 4}), offsets, row), "scale has shape");
  EXPECT_INVALID(RUN(TransQuantParamV2, one, words, words), "offset is uint64");
  EXPECT_INVALID(RUN(TransQuantParamV2, offsets, Data::of(ACL_FLOAT, {1}, {0x7FC00000}), words),
                 "NaN");
}

TEST(AclnnQuantMatmul, RoundsPerGroupWeightsToE4M3) {
  const Data floats = Data::of(ACL_FLOAT, {1, 2}, {0x40001FFF, 0xBF000000});  // 2 when cut, -0.5
  const Data words(ACL_UINT64, {1, 2});
  EXPECT_OK(RUN(TransQuantParamV2, floats, nullptr, words));
  EXPECT_EQ(words.all_bits(), (std::vector<uint64_t>{0x400040000000, 0x4000BF000000}));
  EXPECT_NULL_POINTER(RUN(TransQuantParamV2, nullptr, nullptr, words), "scale");
  EXPECT_INVALID(RUN(TransQuantParamV2, floats, nullptr, floats), "out is float32");

  // The scales 1, 2, 1.0625 and 0.5 act as 1, 2, 1 and 0.5 on weights that are powers of two.
  const Data x = Data::random(kFp8, {3, 64}).padded();
  const Data w = Data::of(kFp4, {2, 64}, {2, 12, 0, 6, 9});
  const Data scales = Data::of(ACL_BF16, {2, 2}, {0x3F80, 0x4000, 0x3F88, 0x3F00});
  const Operand equivalent{w, Data::of(ACL_BF16, {2, 2}, {0x4000, 0x4080, 0xBF00, 0xBE80})};
  const Data out = Data(ACL_BF16, {3, 2}).padded();
  const auto run = [&](const Data& x2, const Data& x2_scale, aclTensor* y_scale, bool transpose) {
    return RUN(QuantMatmulV5, x, x2, nullptr, x2_scale, y_scale, nullptr, nullptr, nullptr, nullptr,
               false, transpose, 32, out);
  };
  EXPECT_OK(run(w, scales, words, true));
  EXPECT_TRUE(is_product(out, {x}, equivalent));
  EXPECT_OK(run(w.swapped(0), scales.swapped(0), words, false));
  EXPECT_TRUE(is_product(out, {x}, equivalent));
  EXPECT_INVALID(run(w, scales, nullptr, true), "needs yScale");
  EXPECT_INVALID(run(w, scales, floats, true), "yScale is float32");
  EXPECT_INVALID(run(w, Data(ACL_FLOAT16, {2, 2}), words, true), "must be float16");
  EXPECT_INVALID(run(w, Data(ACL_BF16, {2, 1}), words, true), "must have shape [2, 2]");
  EXPECT_INVALID(run(Data(kFp4, {64, 2}), scales, words, false), "x2 as [N, K]");
  EXPECT_INVALID(run(Data(kFp4, {2, 48}), scales, words, true), "multiple of 32");
}

aclnnStatus weight_matmul(const Data& x, const Data& weight, aclTensor* scales, const Data& y,
                          aclTensor* bias = nullptr, int group = 32) {
  return RUN(WeightQuantBatchMatmulV2, x, weight, scales, nullptr, nullptr, nullptr, bias, group,
             y);
}

TEST(AclnnWeightQuantMatmul, TakesUnpairedScales) {
  for (const aclDataType dtype : {ACL_FLOAT16, ACL_BF16}) {
    const Data x = Data::random(dtype, {3, 72}).padded();
    const Data bias = Data::random(dtype, {1, 16});
    const Operand plain{Data::random(kFp4, {72, 16}), Data::random(ACL_FLOAT8_E8M0, {3, 16}),
                        false};
    const Operand viewed =
        Operand{Data::random(kFp4, {16, 72}), Data::random(ACL_FLOAT8_E8M0, {16, 3})}.transposed();
    for (const Operand* w : {&plain, &viewed}) {
      Data floats = w == &plain ? Data(ACL_FLOAT, {72, 2}) : Data(ACL_FLOAT, {16, 9}).swapped(0);
      floats.bytes() = w->codes.bytes();
      for (const Data& weight : {w->codes, floats}) {
        const Data y(dtype, {3, 16});
        EXPECT_OK(weight_matmul(x, weight, *w->scales, y, bias));
        EXPECT_TRUE(is_product(y, {x}, *w, bias));
      }
    }
  }
}

TEST(AclnnWeightQuantMatmul, Refuses) {
  const Data x(ACL_BF16, {3, 64});
  const Data w(kFp4, {64, 4});
  const Data scales(ACL_FLOAT8_E8M0, {2, 4});
  const Data y(ACL_BF16, {3, 4});
  EXPECT_NULL_POINTER(weight_matmul(x, w, nullptr, y), "antiquantScale");
  EXPECT_INVALID(weight_matmul(x, w, Data(ACL_BF16, {2, 4}), y), "does not implement");
  EXPECT_INVALID(weight_matmul(x, w.nz(16), scales, y), "does not implement");
  EXPECT_INVALID(weight_matmul(x, w, Data(ACL_FLOAT8_E8M0, {1, 4, 2}), y),
                 "must have shape [2, 4]");
  EXPECT_INVALID(weight_matmul(x, w, scales, y, nullptr, 64), "antiquantGroupSize");
  EXPECT_INVALID(weight_matmul(x, w, scales, y, Data(ACL_FLOAT, {4})), "biasOptional is float32");
  EXPECT_INVALID(weight_matmul(x, w, scales, Data(ACL_FLOAT16, {3, 4})), "y is float16");
  EXPECT_INVALID(weight_matmul(x, Data(kFp4, {64, 3}), scales, y), "even extent");
  EXPECT_INVALID(weight_matmul(Data(ACL_FLOAT, x.shape), w, scales, y), "x is float32");
  EXPECT_INVALID(weight_matmul(Data(ACL_BF16, {0, 64}), w, scales, y), "must not be empty");
  EXPECT_INVALID(weight_matmul(Data(ACL_BF16, {64, 3}).swapped(0), w, scales, y), "transposed");
  EXPECT_INVALID(
      RUN(WeightQuantBatchMatmulV2, x, w, scales, scales, nullptr, nullptr, nullptr, 32, y),
      "antiquantOffsetOptional must be null");
}

}  // namespace
}  // namespace nibblas::test
