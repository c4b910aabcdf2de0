// A GGUF block holds its scale bytes, then one run of codes per scale. In a run of n codes, byte j
// has code j in its low nibble and code j + n/2 in its high one.
//
//   mxfp4   1 scale, 1 run of 32:  17 bytes
//   nvfp4   4 scales, 4 runs of 16: 36 bytes
//
// The shuffles stay inside 16 bytes, so this file is compiled for the baseline instruction set.

#include <hwy/highway.h>

#include <optional>

#include "core/check.h"
#include "core/parallel.h"
#include "formats/block_views.h"
#include "formats/traced_call.h"
#include "nibblas/layouts.h"
#include "permute/move.h"
#include "quantize/scales.h"
#include "simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nibblas::HWY_NAMESPACE {
namespace {

/// One row of blocks, in both forms.
struct GgufRow {
  uint8_t* codes;
  uint8_t* scales;
  int64_t scale_stride;
  uint8_t* blocks;
  int64_t count;
};

using Sixteen = hn::Full128<uint8_t>;

/// Two runs of 16 codes, one per byte, become their first halves and their second ones, or back.
template <int kRuns>
HWY_INLINE void regroup_runs(hn::Vec<Sixteen> (&codes)[2]) {
  if constexpr (kRuns > 1) {
    const hn::Full128<uint64_t> d;
    hn::Vec<decltype(d)> halves[] = {hn::BitCast(d, codes[0]), hn::BitCast(d, codes[1])};
    zip(d, halves);
    for (int i = 0; i < 2; ++i) codes[i] = hn::BitCast(Sixteen(), halves[i]);
  }
}

/// Converts 32 codes.
template <int kRuns, Flow kFlow>
HWY_INLINE void convert_codes(uint8_t* paired, uint8_t* gguf) {
  const Sixteen d;
  const hn::Full128<uint16_t> d16;
  const auto bytes = hn::LoadU(d, kFlow == Flow::encode ? paired : gguf);
  hn::Vec<Sixteen> codes[] = {hn::And(bytes, hn::Set(d, 0xF)), hn::ShiftRight<4>(bytes)};
  if constexpr (kFlow == Flow::encode) zip(d, codes);
  regroup_runs<kRuns>(codes);
  if constexpr (kFlow == Flow::encode) {
    const auto high = hn::BitCast(d, hn::ShiftLeft<4>(hn::BitCast(d16, codes[1])));
    hn::StoreU(hn::Or(codes[0], high), d, gguf);
  } else {
    for (auto& two : codes)
      two = hn::Or(two, hn::BitCast(d, hn::ShiftRight<4>(hn::BitCast(d16, two))));
    hn::StoreU(hn::ConcatEven(d, codes[1], codes[0]), d, paired);
  }
}

template <int kRuns, Flow kFlow>
void convert_row(GgufRow row) {
  constexpr int kCodeBytes = kRuns == 1 ? 16 : 32;
  for (int64_t left = row.count; left > 0; --left) {
    for (int run = 0; run < kRuns; ++run, ++row.blocks, row.scales += row.scale_stride)
      *(kFlow == Flow::encode ? row.blocks : row.scales) =
          *(kFlow == Flow::encode ? row.scales : row.blocks);
    for (int at = 0; at < kCodeBytes; at += 16, row.codes += 16, row.blocks += 16)
      convert_codes<kRuns, kFlow>(row.codes, row.blocks);
  }
}

}  // namespace
}  // namespace nibblas::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace nibblas {
namespace {

struct GgufBlock {
  int runs;
  int run_codes;

  int codes() const { return runs * run_codes; }
  int bytes() const { return runs + codes() / 2; }
};

GgufBlock gguf_block(Format format) {
  if (format != Format::mxfp4 && format != Format::nvfp4)
    fail("GGUF holds mxfp4 and nvfp4, not {}", name(format));
  return {format == Format::nvfp4 ? 4 : 1, block_size(format)};
}

Dims convert_last_axis(Dims shape, int64_t from, int64_t to, std::string_view unit) {
  element_count(shape);
  if (shape.empty() || shape.back() % from != 0) {
    fail("GGUF blocks need a last axis that is a multiple of {} {}, not shape {}", from, unit,
         to_string(shape));
  }
  shape.back() = shape.back() / from * to;
  return shape;
}

void check_gguf(const BlockView& x, const TensorView& blocks) {
  gguf_block(x.format);
  const int last = x.rank() - 1;
  if (x.axis != last)
    fail("GGUF blocks run along the last axis, not axis {} of shape {}", x.axis,
         to_string(x.shape()));
  if (blocks.dtype != DType::uint8)
    fail<TypeError>("GGUF blocks are uint8, not {}", name(blocks.dtype));
  if (const Dims shape = gguf_shape(x.format, x.shape()); blocks.shape != shape) {
    fail("the GGUF blocks of shape {} have shape {}, not {}", to_string(x.shape()),
         to_string(shape), to_string(blocks.shape));
  }
}

/// The last axes are contiguous, and the scales are plain. Encoding writes `blocks`.
template <Flow kFlow>
void convert_gguf(const MutableBlockView& x, const MutableTensorView& blocks,
                  const Context& context) {
  constexpr int64_t kTaskBlocks = 4096;
  const GgufBlock block = gguf_block(x.format);
  const auto convert =
      block.runs == 1 ? HWY_NAMESPACE::convert_row<1, kFlow> : HWY_NAMESPACE::convert_row<4, kFlow>;
  const int outer = x.rank() - 1;
  Axis data_axes[kMaxRank];
  Axis scale_axes[kMaxRank];
  for (int i = 0; i < outer; ++i) {
    data_axes[outer - 1 - i] = {x.shape()[i], x.codes.strides[i] / 2, blocks.strides[i]};
    scale_axes[outer - 1 - i] = {x.shape()[i], x.scale_strides[i], 0};
  }
  const int64_t per_row = x.shape().back() / block.codes();
  const int64_t scale_stride = x.scale_strides.back();
  const Range all{0, element_count(x.shape()) / block.codes()};
  const int workers = workers_for(static_cast<double>(all.size * block.runs), context);
  parallel_for(ceil_div(all.size, kTaskBlocks), workers, context, [&](int64_t task, int) {
    const Range piece = all.piece(task, kTaskBlocks);
    Odometer data(std::span(data_axes, outer), piece.begin / per_row);
    Odometer scales(std::span(scale_axes, outer), piece.begin / per_row);
    for (int64_t first = piece.begin % per_row, left = piece.size; left > 0; first = 0) {
      const int64_t count = std::min(left, per_row - first);
      convert({static_cast<uint8_t*>(x.codes.data) + data.from() + first * block.codes() / 2,
               static_cast<uint8_t*>(x.scales) + scales.from() + first * block.runs * scale_stride,
               scale_stride, element_address(blocks, data.to() + first * block.bytes()), count});
      left -= count;
      data.advance();
      scales.advance();
    }
  });
}

bool has_contiguous_rows(const TensorView& x) {
  return x.strides.back() == 1 || element_count(x.shape) == 0;
}

}  // namespace

Dims gguf_shape(Format format, const Dims& shape) {
  const GgufBlock block = gguf_block(format);
  return convert_last_axis(shape, block.codes(), block.bytes(), "elements");
}

Dims shape_from_gguf(Format format, const Dims& blocks_shape) {
  const GgufBlock block = gguf_block(format);
  return convert_last_axis(blocks_shape, block.bytes(), block.codes(), "bytes");
}

void to_gguf(const BlockView& x, const MutableTensorView& blocks, const Context& caller_context) {
  const TracedCall call(caller_context, "to_gguf", x, blocks);
  const Context& context = call.context();
  const Footprint output = check_output(blocks, "blocks");
  for (const Footprint& part : check_view(x, "x")) check_disjoint(output, part, "x");
  check_gguf(x, blocks);
  if (!has_contiguous_rows(blocks)) fail("GGUF conversion needs a contiguous last axis");
  std::optional<Tensor> copy;
  BlockView rows = x;
  if (!has_contiguous_rows(x.codes)) {
    copy_view(x.codes, copy.emplace(x.codes.dtype, x.shape()), context);
    rows.codes = *copy;
  }
  with_plain_scales(rows, Flow::decode, context, [&](const BlockView& plain) {
    convert_gguf<Flow::encode>(as_mutable(plain), blocks, context);
  });
}

void from_gguf(const TensorView& blocks, const MutableBlockView& out,
               const Context& caller_context) {
  const TracedCall call(caller_context, "from_gguf", blocks, out);
  const Context& context = call.context();
  const Footprint input = check_view(blocks, "blocks");
  for (const Footprint& part : check_view(out, "out")) check_disjoint(part, input, "blocks");
  check_output(out.codes, "out");
  check_gguf(out, blocks);
  if (!has_contiguous_rows(blocks) || !has_contiguous_rows(out.codes))
    fail("GGUF conversion needs a contiguous last axis");
  with_plain_scales(out, Flow::encode, context, [&](const BlockView& plain) {
    convert_gguf<Flow::decode>(as_mutable(plain), as_mutable(blocks), context);
  });
}

}  // namespace nibblas
