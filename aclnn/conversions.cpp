// The operators that move or convert elements one for one.

#include <algorithm>

#include "aclnn/opdev/float4_e2m1.h"
#include "aclnnop/aclnn_cast.h"
#include "aclnnop/aclnn_convert_weight_to_int4_pack.h"
#include "aclnnop/aclnn_npu_format_cast.h"
#include "aclnnop/aclnn_permute.h"
#include "argument.h"
#include "nibblas/copy.h"
#include "nibblas/layouts.h"
#include "nibblas/permute.h"
#include "nibblas/quantize.h"

namespace nibblas::aclnn {
namespace {

using enum DType;

void plan_permute(const Argument& self, const Dims& axes, const aclTensor* out_tensor,
                  Steps& steps) {
  // The newest chip transposes all that the others do.
  const ascend::Chip* chip = chosen_chip();
  const ascend::PermutePrediction prediction = ascend::predict_permute(
      chip != nullptr ? *chip : ascend::find_chip("ascend960"), self.dtype, self.shape, axes);
  if (!prediction.accepted) fail("{}", prediction.reason);

  const Argument out = output(out_tensor, "out");
  out.check_dtype({self.dtype});
  out.check_rank(self.rank(), self.rank());
  if (self.is_empty() && !out.is_empty()) {
    fail<Status<ACLNN_ERR_INNER_NULLPTR>>("self is empty, but out has shape {}",
                                          to_string(out.shape));
  }
  out.check_shape({permuted_shape(self.shape, axes)});
  steps.push_back([=] { permute(self, axes, out); });
}

bool is_code(DType dtype) {
  return dtype == e2m1 || dtype == e1m2 || dtype == e4m3 || dtype == e5m2 || dtype == hif8;
}

void plan_cast(const Argument& self, const Argument& out, Steps& steps) {
  const auto has_casts = [](DType dtype) {
    return is_among(dtype, kFloats) || is_code(dtype) || dtype == float64;
  };
  const std::string cast = std::format("a cast from {} to {}", name(self.dtype), name(out.dtype));
  if (!has_casts(self.dtype) || !has_casts(out.dtype)) fail_as_unimplemented(cast);
  self.check_pairs();
  const auto has_no_path = [](DType code, DType other) {
    return is_code(code) && code != other &&
           (other == float64 || storage_bits(other) == storage_bits(code));
  };
  if (has_no_path(self.dtype, out.dtype) || has_no_path(out.dtype, self.dtype))
    fail("no chip has {}", cast);
  steps.push_back([=] { copy(self, out); });
}

void plan_nz_cast(const NzArgument& self, const NzArgument& out, Steps& steps) {
  out.matrices.check_shape({self.matrices.shape});
  if (out.fractals.shape != self.fractals.shape ||
      out.matrices.is_transposed() != self.matrices.is_transposed()) {
    fail("self and out are NZ, so they need one storage shape and orientation, but have {} and {}",
         to_string(self.fractals.shape), to_string(out.fractals.shape));
  }
  plan_cast({self.fractals, "self"}, {out.fractals, "out"}, steps);
}

void check_has_nz_form(const Argument& matrices) {
  if (chosen_chip() != nullptr && !chip_is(ascend::Generation::ascend910b) &&
      matrices.dtype == uint32) {
    fail<TypeError>("{} has no NZ form of uint32", chosen_chip()->name);
  }
  matrices.check_dtype(
      {float32, float16, bfloat16, int8, uint8, int32, uint32, e4m3, hif8, e2m1, e1m2});
  matrices.check_rank(2, 6);
  matrices.check_not_empty();
  matrices.check_pairs();
}

void check_same_matrices(const Argument& src, const Argument& dst) {
  check_has_nz_form(src);
  dst.check_dtype({src.dtype});
  dst.check_shape({src.shape});
}

void plan_to_nz(const Argument& src, const NzArgument& dst, Steps& steps) {
  check_same_matrices(src, dst.matrices);
  Argument rows = src.transposed_if(dst.matrices.is_transposed());
  if (rows.strides.back() != 1) rows = converted(rows, rows.dtype, steps);
  steps.push_back([rows, fractals = dst.fractals] { to_nz(rows, fractals); });
}

void plan_from_nz(const NzArgument& src, const Argument& dst, Steps& steps) {
  check_same_matrices(src.matrices, dst);
  if (!src.matrices.is_transposed() && dst.strides.back() == 1) {
    return steps.push_back([fractals = src.fractals, dst] { from_nz(fractals, dst); });
  }
  const Argument matrices = unpacked(src, steps);
  steps.push_back([=] { copy(matrices, dst); });
}

struct Storage {
  Dims shape;
  aclFormat format;
};

/// A fractal's rows are as long as 32 bytes of the other operand's elements.
Storage nz_storage(const Argument& src, DType other) {
  check_has_nz_form(src);
  const int64_t c0 = nz_shape(other, src.shape).back();
  const Dims shape = nz_shape(src.dtype, src.shape, c0);
  if (other == src.dtype || chip_is(ascend::Generation::ascend910b))
    return {shape, ACL_FORMAT_FRACTAL_NZ};
  if (other == float16 || other == bfloat16) return {shape, ACL_FORMAT_FRACTAL_NZ_C0_16};
  if (other == e4m3 || other == int8) return {shape, ACL_FORMAT_FRACTAL_NZ_C0_32};
  fail<TypeError>(
      "srcTensor is {}, so additionalDtype must be that, float16, bfloat16, e4m3 or int8, not {}",
      name(src.dtype), name(other));
}

Storage storage_for(const aclTensor* src, int format, int other_dtype) {
  if (format == ACL_FORMAT_ND && is_nz(src->format)) {
    const Argument matrices = nz_argument(src, "srcTensor").matrices;
    check_has_nz_form(matrices);
    return {matrices.shape, ACL_FORMAT_ND};
  }
  if (format != ACL_FORMAT_FRACTAL_NZ) {
    fail_as_unimplemented(
        std::format("a cast from format {} to format {}", static_cast<int>(src->format), format));
  }
  const Argument matrices = input(src, "srcTensor");
  return nz_storage(matrices, other_dtype == ACL_DT_UNDEFINED
                                  ? matrices.dtype
                                  : dtype_of(other_dtype, "additionalDtype"));
}

template <class To, class From>
To cast_one(const char* function, From value, DType from, DType to) {
  To result{};
  guard(function, kRuntime, [&] {
    cast({&value, from, {1}}, {&result, to, {1}}, {}, {.threads = 1, .isa = Isa::portable});
  });
  return result;
}

}  // namespace
}  // namespace nibblas::aclnn

using namespace nibblas;
using namespace nibblas::aclnn;

aclnnStatus aclnnPermuteGetWorkspaceSize(const aclTensor* self, const aclIntArray* dims,
                                         aclTensor* out, uint64_t* workspaceSize,
                                         aclOpExecutor** executor) {
  return prepare(__func__, workspaceSize, executor, [&](Steps& steps) {
    check_not_null({{"self", self}, {"dims", dims}, {"out", out}});
    const Argument x = input(self, "self");
    if (std::ssize(dims->values) != x.rank()) {
      fail("dims has {} entries, but self has rank {}", dims->values.size(), x.rank());
    }
    plan_permute(x, Dims(dims->values), out, steps);
  });
}
NIBBLAS_SECOND_PHASE(aclnnPermute)

aclnnStatus aclnnCastGetWorkspaceSize(const aclTensor* self, aclDataType dtype, aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return prepare(__func__, workspaceSize, executor, [&](Steps& steps) {
    check_not_null({{"self", self}, {"out", out}});
    if (dtype != out->dtype) {
      fail<TypeError>("dtype is {}, but out is {}", name(dtype_of(dtype, "dtype")),
                      name(dtype_of(out->dtype, "out")));
    }
    if (is_nz(self->format))
      return plan_nz_cast(nz_argument(self, "self"), nz_argument(out, "out"), steps);
    const Argument from = input(self, "self");
    const Argument to = output(out, "out");
    to.check_shape({from.shape});
    plan_cast(from, to, steps);
  });
}
NIBBLAS_SECOND_PHASE(aclnnCast)

aclnnStatus aclnnConvertWeightToINT4PackGetWorkspaceSize(const aclTensor* weight,
                                                         aclTensor* weightInt4Pack,
                                                         uint64_t* workspaceSize,
                                                         aclOpExecutor** executor) {
  return prepare(__func__, workspaceSize, executor, [&](Steps& steps) {
    check_not_null({{"weight", weight}, {"weightInt4Pack", weightInt4Pack}});
    if (weight->dtype == ACL_INT32 || is_nz(weightInt4Pack->format)) {
      fail_as_unimplemented("packing to INT4 or to NZ");
    }
    if (chip_is(ascend::Generation::ascend910b))
      fail("{} has no 4-bit floats", chosen_chip()->name);
    const Argument values = input(weight, "weight");
    const Argument codes = as_codes(output(weightInt4Pack, "weightInt4Pack"));
    values.check_dtype({float32});
    values.check_rank(2, 3);
    codes.check_dtype({e2m1});
    codes.check_shape({values.shape});
    plan_cast(values, codes, steps);
  });
}
NIBBLAS_SECOND_PHASE(aclnnConvertWeightToINT4Pack)

aclnnStatus aclnnNpuFormatCastCalculateSizeAndFormat(const aclTensor* srcTensor, int dstFormat,
                                                     int additionalDtype, int64_t** dstShape,
                                                     uint64_t* dstShapeSize, int* actualFormat) {
  return guard(__func__, kOperator, [&] {
    check_not_null({{"srcTensor", srcTensor},
                    {"dstShape", dstShape},
                    {"dstShapeSize", dstShapeSize},
                    {"actualFormat", actualFormat}});
    const auto [shape, format] = storage_for(srcTensor, dstFormat, additionalDtype);
    *dstShape = new int64_t[shape.size()];
    std::copy(shape.begin(), shape.end(), *dstShape);
    *dstShapeSize = shape.size();
    *actualFormat = format;
  });
}

aclnnStatus aclnnNpuFormatCastGetWorkspaceSize(const aclTensor* srcTensor, aclTensor* dstTensor,
                                               uint64_t* workspaceSize, aclOpExecutor** executor) {
  return prepare(__func__, workspaceSize, executor, [&](Steps& steps) {
    check_not_null({{"srcTensor", srcTensor}, {"dstTensor", dstTensor}});
    if (is_nz(srcTensor->format)) {
      return plan_from_nz(nz_argument(srcTensor, "srcTensor"), output(dstTensor, "dstTensor"),
                          steps);
    }
    plan_to_nz(input(srcTensor, "srcTensor"), nz_argument(dstTensor, "dstTensor"), steps);
  });
}
NIBBLAS_SECOND_PHASE(aclnnNpuFormatCast)

float aclFloat16ToFloat(aclFloat16 value) {
  return cast_one<float>(__func__, value, float16, float32);
}
aclFloat16 aclFloatToFloat16(float value) {
  return cast_one<aclFloat16>(__func__, value, float32, float16);
}
float nibblasE2M1ToFloat(uint8_t code) { return cast_one<float>(__func__, code, e2m1, float32); }
uint8_t nibblasFloatToE2M1(float value) {
  return cast_one<uint8_t>(__func__, value, float32, e2m1);
}
