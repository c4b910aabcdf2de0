// DynamicMxQuant, V2 and V3.

#include <limits>

#include "aclnnop/aclnn_dynamic_mx_quant.h"
#include "aclnnop/aclnn_dynamic_mx_quant_v2.h"
#include "aclnnop/aclnn_dynamic_mx_quant_v3.h"
#include "mx.h"
#include "nibblas/copy.h"
#include "nibblas/layouts.h"
#include "nibblas/quantize.h"
#include "nibblas/slice.h"

namespace nibblas::aclnn {
namespace {

struct Parameters {
  int64_t axis;
  const char* round_mode;
  int64_t dst_type;
  int64_t block;
  int64_t scale_alg;
  double dst_type_max = 0;
  double low_bound = 0;
};

/// quantize() stores a long block's scale once for every 32 elements, and CANN only once.
void plan_long_blocks(const Argument& x, const MutableBlockView& out,
                      const QuantizeOptions& options, Steps& steps) {
  const BlockSpec spec{out.format, x.shape, out.axis};
  const Tensor repeated(DType::e8m0, spec.scale_shape());
  MutableBlockView all(spec, out.codes.data, repeated.data);
  all.codes = out.codes;

  // These views have as many blocks of 32 as there are long ones.
  const int64_t block = options.block_size.value();
  MutableBlockView firsts = all;
  firsts.codes = slice(out.codes, out.axis, 0, (x.shape[out.axis] - 1) / block * kMxBlock + 1);
  firsts.scale_strides[out.axis] *= block / kMxBlock;
  MutableBlockView pairs = out;
  pairs.codes = firsts.codes;
  steps.push_back([x, all, options, firsts, pairs, repeated] {
    quantize(x, all, options);
    convert_scales(firsts, pairs);
  });
}

void plan_blocks(const Argument& x, const Argument& y, const MutableTensorView& scales, int axis,
                 const QuantizeOptions& options, Steps& steps) {
  const MutableBlockView out = block_view(y, scales, axis, ScaleLayout::ascend);
  if (options.block_size != kMxBlock) return plan_long_blocks(x, out, options, steps);
  steps.push_back([=] { quantize(x, out, options); });
}

QuantizeOptions options_for(const Parameters& given, Format format) {
  const std::string_view mode = given.round_mode == nullptr ? "rint" : given.round_mode;
  if (mode != "rint" && mode != "round" && mode != "floor") {
    fail("roundModeOptional must be rint, round or floor, not \"{}\"", mode);
  }
  if (given.scale_alg < 0 || given.scale_alg > 2) {
    fail("scaleAlg must be 0, 1 or 2, not {}", given.scale_alg);
  }
  if (given.dst_type_max != 0 && !(given.dst_type_max >= 6 && given.dst_type_max <= 12)) {
    fail("dstTypeMax must be 0, or from 6 to 12, not {}", given.dst_type_max);
  }
  if (!(given.low_bound >= 0 && given.low_bound <= std::numeric_limits<float>::max())) {
    fail("maxLowBound must be a float32 of at least 0, not {}", given.low_bound);
  }
  if (given.low_bound != 0 && given.scale_alg != 1) fail("maxLowBound needs scaleAlg 1");

  QuantizeOptions options{.rounding = parse_rounding(mode),
                          .preset = Preset::ascend,
                          .scale_alg = static_cast<int>(given.scale_alg),
                          .block_size = static_cast<int>(given.block),
                          .min_amax = given.low_bound};
  if (given.scale_alg == 2) options.dst_type_max = given.dst_type_max;
  check_options(format, options);
  return options;
}

void check_block(const Parameters& given, const Argument& x, int axis) {
  if (given.block <= 0 || given.block % kMxBlock != 0 || given.block > 1024) {
    fail("blocksize must be a multiple of 32, up to 1024, not {}", given.block);
  }
  if (given.block != kMxBlock && (given.scale_alg == 2 || x.dtype == DType::float32)) {
    fail("blocksize must be 32 for scaleAlg 2 and for float32, not {}", given.block);
  }
  if (x.dtype == DType::float32 && x.shape[axis] < kMxBlock) {
    fail("x is float32, so axis {} of shape {} must be at least 32 long", axis, to_string(x.shape));
  }
}

void plan_quantize(const aclTensor* x_tensor, const Parameters& given, const aclTensor* y_tensor,
                   const aclTensor* scale_tensor, Steps& steps) {
  check_not_null({{"x", x_tensor}, {"yOut", y_tensor}, {"mxscaleOut", scale_tensor}});
  if (chip_is(ascend::Generation::ascend910b)) {
    fail<Status<ACLNN_ERR_RUNTIME_ERROR>>("{} does not have this operator", chosen_chip()->name);
  }
  const Argument x = input(x_tensor, "x");
  x.check_dtype(kFloats);
  x.check_rank(1, 7);
  if (given.axis < -x.rank() || given.axis >= x.rank())
    fail("axis {} is out of range for x of shape {}", given.axis, to_string(x.shape));
  const auto axis = static_cast<int>((given.axis + x.rank()) % x.rank());
  check_block(given, x, axis);

  const Argument y = output(y_tensor, "yOut");
  y.check_dtype({dtype_of(given.dst_type, "dstType")});
  y.check_shape({x.shape});
  if (storage_bits(y.dtype) == 4 && x.shape.back() % 2 != 0) {
    fail("x has shape {}, but 4-bit output needs an even last extent", to_string(x.shape));
  }

  const Argument scales = output(scale_tensor, "mxscaleOut");
  Dims pairs = x.shape;
  pairs[axis] = (x.shape[axis] + 2 * given.block - 1) / (2 * given.block);
  pairs.push_back(2);
  scales.check_dtype({DType::e8m0});
  scales.check_shape({pairs});

  const QuantizeOptions options = options_for(given, mx_format(y));
  if (x.is_empty()) return;
  if (scales.strides.back() == 1) return plan_blocks(x, y, scales, axis, options, steps);
  const Tensor together(scales.dtype, pairs);  // a BlockView's pairs have no gaps
  plan_blocks(x, y, together, axis, options, steps);
  steps.push_back([=] { copy(together, scales); });
}

}  // namespace
}  // namespace nibblas::aclnn

using namespace nibblas::aclnn;

aclnnStatus aclnnDynamicMxQuantGetWorkspaceSize(const aclTensor* x, int64_t axis,
                                                char* roundModeOptional, int64_t dstType,
                                                int64_t blocksize, int64_t scaleAlg,
                                                const aclTensor* yOut, const aclTensor* mxscaleOut,
                                                uint64_t* workspaceSize, aclOpExecutor** executor) {
  return prepare(__func__, workspaceSize, executor, [&](Steps& steps) {
    plan_quantize(x, {axis, roundModeOptional, dstType, blocksize, scaleAlg}, yOut, mxscaleOut,
                  steps);
  });
}
NIBBLAS_SECOND_PHASE(aclnnDynamicMxQuant)

aclnnStatus aclnnDynamicMxQuantV2GetWorkspaceSize(
    const aclTensor* x, int64_t axis, char* roundModeOptional, int64_t dstType, int64_t blocksize,
    int64_t scaleAlg, double dstTypeMax, const aclTensor* yOut, const aclTensor* mxscaleOut,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return prepare(__func__, workspaceSize, executor, [&](Steps& steps) {
    plan_quantize(x, {axis, roundModeOptional, dstType, blocksize, scaleAlg, dstTypeMax}, yOut,
                  mxscaleOut, steps);
  });
}
NIBBLAS_SECOND_PHASE(aclnnDynamicMxQuantV2)

aclnnStatus aclnnDynamicMxQuantV3GetWorkspaceSize(
    const aclTensor* x, int64_t axis, char* roundModeOptional, int64_t dstType, int64_t blocksize,
    int64_t scaleAlg, double dstTypeMax, double maxLowBound, const aclTensor* yOut,
    const aclTensor* mxscaleOut, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return prepare(__func__, workspaceSize, executor, [&](Steps& steps) {
    plan_quantize(x,
                  {axis, roundModeOptional, dstType, blocksize, scaleAlg, dstTypeMax, maxLowBound},
                  yOut, mxscaleOut, steps);
  });
}
NIBBLAS_SECOND_PHASE(aclnnDynamicMxQuantV3)
