// DynamicMxQuant. quantize() has blocks of 32 and no lower bound, so a longer or bounded block is
// given to it as several, each of 16 of the block's elements and one anchor:
//
//   [ 16 elements | anchor | 15 zeros ]    anchor = the block's largest magnitude, or the bound
//
// The anchor decides the scale of each alike, and its own code is dropped.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "aclnnop/aclnn_dynamic_mx_quant.h"
#include "aclnnop/aclnn_dynamic_mx_quant_v2.h"
#include "aclnnop/aclnn_dynamic_mx_quant_v3.h"
#include "core/integer.h"
#include "mx.h"
#include "nibblas/permute.h"
#include "nibblas/quantize.h"

namespace nibblas::aclnn {
namespace {

constexpr int64_t kPiece = 16;
constexpr int64_t kElementsAtOnce = 256 << 10;

struct Parameters {
  int64_t axis;
  const char* round_mode;
  int64_t dst_type;
  int64_t block;
  int64_t scale_alg;
  double dst_type_max = 0;
  double low_bound = 0;
};

struct Job {
  Argument x;
  Argument y;
  Argument scales;
  int axis;
  int64_t block;
  float low_bound;
  QuantizeOptions options;
};

MutableTensorView with_axis_at(const MutableTensorView& view, int axis, int place) {
  Dims order = view.shape;
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.begin() + place + 1);
  return {view.data, view.dtype, permuted_shape(view.shape, order),
          permuted_shape(view.strides, order)};
}

Tensor zeros(DType dtype, const Dims& shape) {
  const Tensor tensor(dtype, shape);
  std::memset(tensor.data, 0, tensor.bytes());
  return tensor;
}

/// Magnitudes are compared as integers, among which NaN is the largest. A zero block stays zero.
void set_anchors(std::span<uint32_t> spread, int64_t pieces_per_block, float low_bound) {
  const size_t length = pieces_per_block * kMxBlock;
  for (size_t start = 0; start < spread.size(); start += length) {
    const std::span<uint32_t> block = spread.subspan(start, length);
    uint32_t anchor = 0;
    for (size_t i = kPiece; i < length; i += kMxBlock) block[i] = 0;
    for (const uint32_t bits : block) anchor = std::max(anchor, bits & 0x7FFFFFFF);
    if (anchor != 0) anchor = std::max(anchor, std::bit_cast<uint32_t>(low_bound));
    for (size_t i = kPiece; i < length; i += kMxBlock) block[i] = anchor;
  }
}

/// `x` and `codes` are row-major, and whole blocks of `pieces_per_block`. Returns each block's
/// scale.
std::vector<uint8_t> quantize_blocks(const Job& job, const Tensor& x, const Tensor& codes,
                                     int64_t pieces_per_block) {
  const Range all{0, element_count(x.shape) / kPiece};
  const int64_t step = std::min(all.size, round_down(kElementsAtOnce / kPiece, pieces_per_block));
  const Tensor spread = zeros(DType::float32, {step, kMxBlock});
  const BlockTensor result({mx_format(job.y), spread.shape});
  std::vector<uint8_t> scales;
  for (int64_t turn = 0; turn * step < all.size; ++turn) {
    const Range pieces = all.piece(turn, step);
    const Dims shape{pieces.size, kPiece};
    const auto part_of = [&](const Tensor& whole) {
      const int64_t offset = contiguous_bytes(whole.dtype, {pieces.begin, kPiece});
      return MutableTensorView(static_cast<uint8_t*>(whole.data) + offset, whole.dtype, shape);
    };
    convert(part_of(x), {spread.data, spread.dtype, shape, spread.strides});
    set_anchors({static_cast<uint32_t*>(spread.data), static_cast<size_t>(pieces.size * kMxBlock)},
                pieces_per_block, job.low_bound);
    quantize(spread, result, job.options);
    convert({result.codes.data, codes.dtype, shape, result.codes.strides}, part_of(codes));
    for (int64_t piece = 0; piece < pieces.size; piece += pieces_per_block) {
      scales.push_back(static_cast<const uint8_t*>(result.scales)[piece]);
    }
  }
  return scales;
}

void quantize_with_anchors(const Job& job) {
  const int last = job.x.rank() - 1;
  const MutableTensorView x = with_axis_at(job.x, job.axis, last);
  const int64_t block = std::min(job.block, round_up(x.shape.back(), kPiece));
  const int64_t blocks_per_row = ceil_div(x.shape.back(), block);
  Dims padded = x.shape;
  padded.back() = blocks_per_row * block;
  const Tensor values = zeros(x.dtype, padded);
  const Tensor codes(job.y.dtype, padded);
  convert(x, {values.data, values.dtype, x.shape, values.strides});
  const std::vector<uint8_t> bytes = quantize_blocks(job, values, codes, block / kPiece);
  convert({codes.data, codes.dtype, x.shape, codes.strides}, with_axis_at(job.y, job.axis, last));

  const MutableTensorView scales = with_axis_at(job.scales, job.axis, last);
  const Tensor pairs = zeros(DType::e8m0, scales.shape);
  for (int64_t row = 0; row * blocks_per_row < std::ssize(bytes); ++row) {
    std::copy_n(&bytes[row * blocks_per_row], blocks_per_row,
                static_cast<uint8_t*>(pairs.data) + row * round_up(blocks_per_row, 2));
  }
  convert(pairs, scales);
}

void run(const Job& job) {
  if (job.x.is_empty()) return;
  if (job.block != kMxBlock || job.low_bound != 0 || job.scales.strides.back() != 1) {
    return quantize_with_anchors(job);
  }
  quantize(job.x, block_view(job.y, job.scales, job.axis, ScaleLayout::ascend), job.options);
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
                          .scale_alg = static_cast<int>(given.scale_alg)};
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
  const int axis = normalize_axis(given.axis, x.rank());
  check_block(given, x, axis);

  const Argument y = output(y_tensor, "yOut");
  y.check_dtype({dtype_of(given.dst_type, "dstType")});
  y.check_shape({x.shape});
  if (storage_bits(y.dtype) == 4 && x.shape.back() % 2 != 0) {
    fail("x has shape {}, but 4-bit output needs an even last extent", to_string(x.shape));
  }

  const Argument scales = output(scale_tensor, "mxscaleOut");
  Dims pairs = x.shape;
  pairs[axis] = ceil_div(x.shape[axis], 2 * given.block);
  pairs.push_back(2);
  scales.check_dtype({DType::e8m0});
  scales.check_shape({pairs});

  const QuantizeOptions options = options_for(given, mx_format(y));
  const Job job{x,      y, scales, axis, given.block, std::abs(static_cast<float>(given.low_bound)),
                options};
  steps.push_back([job] { run(job); });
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
