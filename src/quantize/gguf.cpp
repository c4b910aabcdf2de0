// A GGUF block holds its scale bytes, then one run of codes per scale. In a run of n codes, byte j
// has code j in its low nibble and code j + n/2 in its high one.
//
//   mxfp4   1 scale, 1 run of 32:  17 bytes
//   nvfp4   4 scales, 4 runs of 16: 36 bytes

#include "core/check.h"
#include "core/index.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "formats/block_views.h"
#include "formats/traced_call.h"
#include "nibblas/layouts.h"
#include "quantize/contiguous_rows.h"
#include "quantize/scales.h"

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

/// Eight nibbles to the low nibbles of eight bytes, and back.
uint64_t spread(uint64_t x) {
  x = (x | x << 16) & 0x0000FFFF0000FFFF;
  x = (x | x << 8) & 0x00FF00FF00FF00FF;
  return (x | x << 4) & 0x0F0F0F0F0F0F0F0F;
}
uint32_t gather(uint64_t x) {
  x &= 0x0F0F0F0F0F0F0F0F;
  x = (x | x >> 4) & 0x00FF00FF00FF00FF;
  x = (x | x >> 8) & 0x0000FFFF0000FFFF;
  return static_cast<uint32_t>(x | x >> 16);
}

/// Byte offsets of one run.
struct Run {
  int64_t codes;
  int64_t scale;
  int64_t gguf_codes;
  int64_t gguf_scale;
};

template <class Visit>
void for_each_run(const BlockView& x, const TensorView& blocks, const Context& context,
                  Visit visit) {
  const GgufBlock block = gguf_block(x.format);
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
  const int64_t count = element_count(x.shape());
  if (count == 0) return;
  if (x.codes.strides[last] != 1 || blocks.strides[last] != 1)
    fail("GGUF conversion needs a contiguous last axis");

  const Dims outer = x.shape().without(last);
  const int64_t runs = x.shape()[last] / block.run_codes;
  const Range rows{0, element_count(outer)};
  const int64_t per_task = ceil_div(4096, runs);
  const ScaleAxis along = scale_axis(x, last);
  parallel_for(ceil_div(rows.size, per_task),
               workers_for(0.2 * static_cast<double>(count), context), context,
               [&](int64_t task, int) {
                 const Range band = rows.piece(task, per_task);
                 for (int64_t row = band.begin; row < band.end(); ++row) {
                   const Dims position = position_of(row, outer);
                   const int64_t scales = scale_offset(x, position);
                   int64_t codes = offset_of(position, x.codes.strides) / 2;
                   int64_t start = offset_of(position, blocks.strides);
                   for (int64_t run = 0; run < runs; start += block.bytes()) {
                     for (int i = 0; i < block.runs; ++i, ++run, codes += block.run_codes / 2) {
                       visit(Run{codes, scales + along.offset(run),
                                 start + block.runs + i * block.run_codes / 2, start + i});
                     }
                   }
                 }
               });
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
  const int half = block_size(x.format) / 4;
  std::optional<Tensor> copy;
  BlockView rows = x;
  rows.codes = with_contiguous_rows(x.codes, copy, context);
  const auto* codes = static_cast<const uint8_t*>(rows.codes.data);
  const auto* scales = static_cast<const uint8_t*>(x.scales);
  auto* out = static_cast<uint8_t*>(blocks.data);
  for_each_run(rows, blocks, context, [=](const Run& run) {
    out[run.gguf_scale] = scales[run.scale];
    for (int at = 0; at < half; at += 4) {
      const uint8_t* from = codes + run.codes + at;
      store(out + run.gguf_codes + 2 * at,
            spread(load<uint32_t>(from)) | spread(load<uint32_t>(from + half)) << 4);
    }
  });
}

void from_gguf(const TensorView& blocks, const MutableBlockView& out,
               const Context& caller_context) {
  const TracedCall call(caller_context, "from_gguf", blocks, out);
  const Context& context = call.context();
  const Footprint input = check_view(blocks, "blocks");
  for (const Footprint& part : check_view(out, "out")) check_disjoint(part, input, "blocks");
  check_output(out.codes, "out");
  const int half = block_size(out.format) / 4;
  const auto* in = static_cast<const uint8_t*>(blocks.data);
  auto* codes = static_cast<uint8_t*>(out.codes.data);
  auto* scales = static_cast<uint8_t*>(out.scales);
  for_each_run(out, blocks, context, [=](const Run& run) {
    scales[run.scale] = in[run.gguf_scale];
    for (int at = 0; at < half; at += 4) {
      const auto both = load<uint64_t>(in + run.gguf_codes + 2 * at);
      store(codes + run.codes + at, gather(both));
      store(codes + run.codes + at + half, gather(both >> 4));
    }
  });
  clear_scale_padding(out, context);
}

}  // namespace nibblas
