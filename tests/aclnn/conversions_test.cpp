#include <thread>

#include "aclnn/opdev/float4_e2m1.h"
#include "aclnn/support.h"
#include "aclnnop/aclnn_cast.h"
#include "aclnnop/aclnn_convert_weight_to_int4_pack.h"
#include "aclnnop/aclnn_npu_format_cast.h"
#include "aclnnop/aclnn_permute.h"

namespace nibblas::test {
namespace {

aclnnStatus permute(const aclTensor* self, const Shape& order, aclTensor* out) {
  const std::shared_ptr<aclIntArray> dims(aclCreateIntArray(order.data(), order.size()),
                                          aclDestroyIntArray);
  return RUN(Permute, self, dims.get(), out);
}

aclnnStatus transpose(const Data& x) {
  return permute(x, {1, 0}, Data(x.dtype, {x.shape[1], x.shape[0]}));
}

TEST(AclnnPermute, MovesEveryDTypeBetweenViews) {
  for (const int number :
       {0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 11, 12, 16, 17, 27, 34, 35, 36, 40, 41, 42, 43}) {
    const Data x = Data::random(static_cast<aclDataType>(number), {3, 4, 6});
    const Data expected = x.swapped(1).swapped(0);
    const Data out = Data(x.dtype, expected.shape).padded();
    EXPECT_OK(permute(x.padded(), {-1, 0, 1}, out));
    EXPECT_EQ(out.all_bits(), expected.all_bits()) << number;
    EXPECT_EQ(out.bytes(), expected.padded().bytes()) << "the gaps of " << number;
  }
}

TEST(AclnnPermute, RefusesWhatTheDeviceDoes) {
  const Data x(ACL_FLOAT, {2, 3});
  const Data out(ACL_FLOAT, {3, 2});
  EXPECT_NULL_POINTER(permute(nullptr, {1, 0}, out), "self");
  EXPECT_NULL_POINTER(permute(Data(ACL_STRING, {2}), {0}, nullptr), "out");
  EXPECT_NULL_POINTER(RUN(Permute, x, nullptr, out), "dims");
  EXPECT_INVALID(permute(x, {1, 0, 2}, out), "dims has 3 entries");
  EXPECT_INVALID(permute(x, {1, -1}, out), "repeated");
  EXPECT_INVALID(permute(x, {2, 0}, out), "out of range");
  EXPECT_INVALID(permute(x, {0, 1}, out), "out has shape [3, 2], but must have shape [2, 3]");
  EXPECT_INVALID(permute(x, {1, 0}, Data(ACL_INT32, {3, 2})), "out is int32, but must be float32");
  EXPECT_INVALID(permute(x, {1, 0}, Data(ACL_FLOAT, {6})), "rank must be 2");
  for (const int number : {-1, 5, 13, 30, 33, 44}) {
    EXPECT_INVALID(transpose(Data(static_cast<aclDataType>(number), {2, 2})), "is not supported");
  }
  for (const aclDataType dtype : {ACL_INT4, ACL_FLOAT8_E8M0, ACL_FLOAT6_E2M3, ACL_FLOAT6_E3M2}) {
    EXPECT_INVALID(transpose(Data(dtype, {2, 2})), "does not transpose");
  }
  EXPECT_INVALID(transpose(Data(ACL_HIFLOAT4, {2, 3})), "must be even");
  EXPECT_INVALID(transpose(Data(ACL_HIFLOAT4, {3, 2})), "must be even");

  const auto ones = [](size_t rank) { return Data(ACL_INT8, Shape(rank, 1)); };
  EXPECT_OK(permute(ones(8), {7, 6, 5, 4, 3, 2, 1, 0}, ones(8)));
  EXPECT_INVALID(permute(ones(9), {8, 7, 6, 5, 4, 3, 2, 1, 0}, ones(9)), "the limit is 8");
  EXPECT_INVALID(permute(ones(40), Shape(40), ones(40)), "the limit is 8");
  EXPECT_OK(transpose(Data(ACL_FLOAT, {0, 3})));
  EXPECT_STATUS(permute(Data(ACL_FLOAT, {0, 3}), {1, 0}, out), 561103, "self is empty");
}

TEST(AclnnTensor, MustLieInItsStorage) {
  const auto changed = [](aclDataType dtype, const Shape& strides, int64_t offset) {
    Data data(dtype, {2, 4});
    data.shape = {2, 2};
    data.strides = strides;
    data.offset = offset;
    return data;
  };
  EXPECT_OK(transpose(changed(ACL_INT8, {4, 1}, 2)));
  EXPECT_OK(transpose(changed(ACL_INT8, {-4, 0}, 4)));
  for (const int64_t offset : {int64_t{3}, int64_t{-1}, INT64_MAX, INT64_MIN}) {
    EXPECT_INVALID(transpose(changed(ACL_INT8, {4, 1}, offset)), "outside its storage");
  }
  EXPECT_INVALID(transpose(changed(ACL_INT8, {-4, 1}, 3)), "outside its storage");
  EXPECT_INVALID(transpose(changed(ACL_INT8, {INT64_MAX, 1}, 0)), "address space");
  EXPECT_INVALID(transpose(changed(ACL_HIFLOAT4, {4, 1}, 1)), "inside a byte");
  Data x(ACL_INT8, {2, 2});
  EXPECT_INVALID(permute(x, {1, 0}, changed(ACL_INT8, {1, 1}, 0)), "out overlaps itself");
  x.format = ACL_FORMAT_NC;
  EXPECT_OK(transpose(x));
  x.format = ACL_FORMAT_FRACTAL_Z;
  EXPECT_INVALID(transpose(x), "has format 4");
  x.shape = {-2, 2};
  EXPECT_INVALID(permute(x, {1, 0}, x), "[-2, 2]");
}

TEST(AclnnChip, HoldsDTypesToItsList) {
  const auto accepted = [](const char* name) {
    const OnChip chip(name);
    Shape numbers;
    for (const int number : {27, 34, 36, 40, 42, 43}) {
      const aclnnStatus status = transpose(Data(static_cast<aclDataType>(number), {2, 2}));
      if (status != 161002) numbers.push_back(number + status);
    }
    return numbers;
  };
  EXPECT_EQ(accepted("ascend910b"), (Shape{27}));
  EXPECT_EQ(accepted("ascend950"), (Shape{27, 34, 36}));
  for (const char* name : {"ascend960pr", "Ascend960DT", ""}) {
    EXPECT_EQ(accepted(name), (Shape{27, 34, 36, 40, 42, 43}));
  }
  const OnChip unknown("ascend1");
  EXPECT_INVALID(transpose(Data(ACL_FLOAT, {2, 2})), "NIBBLAS_SOC");
  EXPECT_STATUS(aclInit(nullptr), 100000, "ascend960dt");
}

TEST(AclnnThreads, KeepTheirOwnErrors) {
  const auto work = [](int64_t rows) {
    const std::string text = "out has shape [" + std::to_string(rows);
    for (int i = 0; i < 200; ++i) {
      const Data x(ACL_FLOAT, {rows, 2});
      EXPECT_OK(transpose(x));
      EXPECT_INVALID(permute(x, {1, 0}, x), text.c_str());
    }
  };
  std::thread other(work, 3);
  work(5);
  other.join();
}

bool same_values(const Data& a, const Data& b) {
  bool same = true;
  for_each_index(a.shape, [&](const Shape& i) { same &= a.value(i) == b.value(i); });
  return same;
}

TEST(AclnnCast, KeepsValuesThatBothTypesHold) {
  const Data codes = Data::random(ACL_FLOAT4_E2M1, {5, 18});
  for (const aclDataType dtype :
       {ACL_FLOAT, ACL_FLOAT16, ACL_BF16, ACL_FLOAT8_E4M3FN, ACL_FLOAT8_E5M2, ACL_FLOAT4_E2M1}) {
    const Data wide = Data(dtype, codes.shape).padded();
    const Data back(codes.dtype, codes.shape);
    EXPECT_OK(RUN(Cast, codes, dtype, wide));
    EXPECT_TRUE(same_values(wide, codes)) << dtype;
    EXPECT_OK(RUN(Cast, wide, codes.dtype, back));
    EXPECT_EQ(back.bytes(), codes.bytes()) << dtype;
  }
}

TEST(AclnnCast, TakesDoubles) {
  const Data doubles = Data::of(ACL_DOUBLE, {1, 2}, {0x3FB999999999999A, 0xC000000000000000});
  const Data floats(ACL_FLOAT, doubles.shape);
  EXPECT_OK(RUN(Cast, doubles.padded(2), ACL_FLOAT, floats));
  EXPECT_EQ(floats.all_bits(), (std::vector<uint64_t>{0x3DCCCCCD, 0xC0000000}));  // 0.1 and -2
  EXPECT_OK(RUN(Cast, floats, ACL_DOUBLE, doubles));
  EXPECT_EQ(doubles.bits({0, 0}), 0x3FB99999A0000000U);
}

TEST(AclnnCast, TakesNzToNz) {
  const Data codes = Data::random(ACL_FLOAT4_E2M1, {5, 18});
  const Data values(ACL_FLOAT, codes.shape);
  const Data out = Data(codes.dtype, codes.shape).nz(8);
  EXPECT_OK(RUN(Cast, codes, ACL_FLOAT, values));
  EXPECT_OK(RUN(Cast, values.nz(8), codes.dtype, out));
  EXPECT_EQ(out.bytes(), codes.nz(8).bytes());
  EXPECT_INVALID(RUN(Cast, values.nz(16), codes.dtype, out), "one storage shape");
  EXPECT_INVALID(RUN(Cast, values.nz(8), codes.dtype, codes), "out has format 2, but must be NZ");
  EXPECT_INVALID(RUN(Cast, values, codes.dtype, out), "out has format 29, but must be ND");
}

TEST(AclnnCast, Refuses) {
  const auto cast = [](aclDataType from, aclDataType to, int64_t columns = 2) {
    return RUN(Cast, Data(from, {2, columns}), to, Data(to, {2, columns}));
  };
  const Data x(ACL_FLOAT, {2});
  EXPECT_NULL_POINTER(RUN(Cast, nullptr, ACL_FLOAT, x), "self");
  EXPECT_INVALID(RUN(Cast, x, ACL_BF16, x), "dtype is bfloat16, but out is float32");
  EXPECT_INVALID(RUN(Cast, x, ACL_BF16, Data(ACL_BF16, {3})), "must have shape [2]");
  EXPECT_INVALID(cast(ACL_INT32, ACL_FLOAT), "does not implement a cast from int32");
  EXPECT_INVALID(cast(ACL_FLOAT, ACL_FLOAT8_E8M0), "to e8m0");
  EXPECT_INVALID(cast(ACL_FLOAT8_E5M2, ACL_HIFLOAT8), "no chip has");
  EXPECT_INVALID(cast(ACL_DOUBLE, ACL_FLOAT8_E4M3FN), "no chip has");
  EXPECT_INVALID(cast(ACL_FLOAT4_E2M1, ACL_DOUBLE), "no chip has");
  EXPECT_INVALID(cast(ACL_FLOAT, ACL_FLOAT4_E1M2, 3), "even extent");
  EXPECT_INVALID(cast(ACL_FLOAT4_E1M2, ACL_FLOAT, 1), "even extent");
  const OnChip chip("ascend910b");
  EXPECT_OK(cast(ACL_FLOAT, ACL_BF16));
  EXPECT_INVALID(cast(ACL_FLOAT, ACL_FLOAT8_E5M2), "does not have");
}

TEST(AclnnCast, Float4E2M1RoundsToEvenAndSaturates) {
  const std::pair<float, int> cases[] = {{1, 2}, {0.25F, 0}, {0.75F, 2}, {-5, 14}, {100, 7}};
  for (const auto& [value, code] : cases) {
    EXPECT_EQ(op::Float4E2M1(value).value, code);
    EXPECT_EQ(static_cast<float>(op::Float4E2M1(value)), decode(ACL_FLOAT4_E2M1, code));
  }
}

TEST(AclnnCast, PacksWeightsEightToAFloat) {
  const Data values = Data::random(ACL_FLOAT, {3, 16});
  Data codes(ACL_FLOAT4_E2M1, values.shape);
  const Data packed(ACL_FLOAT, {3, 2});
  EXPECT_OK(RUN(ConvertWeightToINT4Pack, values, codes));
  EXPECT_OK(RUN(ConvertWeightToINT4Pack, values, packed));
  EXPECT_EQ(packed.bytes(), codes.bytes());
  for_each_index(values.shape, [&](const Shape& i) {
    const double value = values.value(i);
    EXPECT_EQ(codes.value(i), std::abs(value) == 0.75 ? value / 0.75 : value);
  });
  EXPECT_NULL_POINTER(RUN(ConvertWeightToINT4Pack, values, nullptr), "weightInt4Pack");
  EXPECT_INVALID(RUN(ConvertWeightToINT4Pack, values, values), "must have shape [3, 16]");
  EXPECT_INVALID(RUN(ConvertWeightToINT4Pack, Data(ACL_INT32, {3, 16}), packed),
                 "does not implement");
}

/// The storage shape, then the format; or the status alone.
Shape storage_for(const aclTensor* src, int format, int other) {
  int64_t* shape = nullptr;
  uint64_t rank = 0;
  const aclnnStatus status =
      aclnnNpuFormatCastCalculateSizeAndFormat(src, format, other, &shape, &rank, &format);
  Shape result(shape, shape + rank);
  delete[] shape;
  result.push_back(status == 0 ? format : status);
  return result;
}

TEST(AclnnNz, StorageFollowsTheOtherOperand) {
  const Data codes(ACL_FLOAT4_E2M1, {3, 17, 66});
  const Data values(ACL_FLOAT, {17, 66});
  EXPECT_EQ(storage_for(codes, 29, ACL_FLOAT4_E2M1), (Shape{3, 2, 2, 16, 64, 29}));
  EXPECT_EQ(storage_for(codes, 29, ACL_FLOAT8_E4M3FN), (Shape{3, 3, 2, 16, 32, 51}));
  EXPECT_EQ(storage_for(values, 29, ACL_BF16), (Shape{5, 2, 16, 16, 50}));
  EXPECT_EQ(storage_for(values, 29, -1), (Shape{9, 2, 16, 8, 29}));
  EXPECT_EQ(storage_for(values.nz(8), 2, -1), (Shape{17, 66, 2}));
  EXPECT_EQ(storage_for(nullptr, 29, -1), (Shape{161001}));
  EXPECT_EQ(storage_for(values, 29, ACL_INT64), (Shape{161002}));
  EXPECT_EQ(storage_for(values, ACL_FORMAT_FRACTAL_Z, -1), (Shape{161002}));
  EXPECT_EQ(storage_for(Data(ACL_FLOAT, {4}), 29, -1), (Shape{161002}));
  EXPECT_EQ(storage_for(Data(ACL_FLOAT8_E5M2, {4, 4}), 29, -1), (Shape{161002}));
}

TEST(AclnnNz, GoesThereAndBackFromAnyView) {
  const std::pair<aclDataType, int> cases[] = {
      {ACL_FLOAT, 8}, {ACL_INT8, 32}, {ACL_FLOAT4_E2M1, 64}};
  for (const auto& [dtype, c0] : cases) {
    const Data stored = Data::random(dtype, {2, 18, 70});
    for (const Data& x : {stored, stored.padded(), stored.swapped(1)}) {
      const Data nz = Data(dtype, x.shape).nz(c0);
      EXPECT_OK(RUN(NpuFormatCast, x, nz));
      EXPECT_EQ(nz.bytes(), x.nz(c0).bytes());
      const Data back = Data(dtype, x.shape).padded();
      EXPECT_OK(RUN(NpuFormatCast, nz, back));
      EXPECT_EQ(back.all_bits(), x.all_bits());
      const Data transposed(dtype, x.swapped(1).shape);
      EXPECT_OK(RUN(NpuFormatCast, nz.swapped(1), transposed));
      EXPECT_EQ(transposed.all_bits(), x.swapped(1).all_bits());
    }
  }
}

TEST(AclnnNz, Refuses) {
  const Data x(ACL_FLOAT, {17, 16});
  Data nz = x.nz(8);
  EXPECT_NULL_POINTER(RUN(NpuFormatCast, x, nullptr), "dstTensor");
  EXPECT_INVALID(RUN(NpuFormatCast, x, x), "must be NZ");
  EXPECT_INVALID(RUN(NpuFormatCast, nz, nz), "must be ND");
  EXPECT_INVALID(RUN(NpuFormatCast, Data(ACL_INT32, x.shape), nz), "must be int32");
  EXPECT_INVALID(RUN(NpuFormatCast, Data(ACL_FLOAT, {18, 16}), nz), "must have shape [18, 16]");
  nz.storage = {2, 1, 16, 8};
  EXPECT_INVALID(RUN(NpuFormatCast, x, nz), "has shape [2, 2, 16, 8]");
  nz.strides = {32, 1};
  EXPECT_INVALID(RUN(NpuFormatCast, x, nz), "the whole tensor");
}

}  // namespace
}  // namespace nibblas::test
