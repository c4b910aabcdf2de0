#include "nibblas/quantize.h"

#include "core/check.h"
#include "core/index.h"
#include "core/parallel.h"
#include "formats/block_views.h"
#include "formats/traced_call.h"
#include "quantize/arguments.h"
#include "quantize/decode.h"
#include "quantize/encode.h"
#include "quantize/encode_short.h"
#include "quantize/global_scales.h"
#include "quantize/scales.h"
#include "quantize/special_values.h"
#include "quantize/staging.h"
#include "quantize/transfer.h"
#include "quantize/value_tables.h"

namespace nibblas {
namespace {

// Each step passes over a tile, so a tile fits level 1 where it can. The general steps have more
// buffers. Decoding takes long rows, which memory accepts faster.
constexpr TileSize kGeneralTile{.elements = 2048, .width = 512};
constexpr int64_t kShortTileBytes = 16 << 10;
constexpr int64_t kLongestMeasuredRow = 64 << 10;
constexpr TileSize kDecodeTile{.elements = 8192, .width = 8192};

/// Gives each run of `count` blocks the largest of their scale bytes. Every MX rule grows with the
/// block's maximum, and NaN is the largest byte, so that is the scale of the run as one block.
void share_scales(const MutableBlockView& out, int64_t count, const Context& context) {
  constexpr int64_t kLinesPerTask = 64;
  Dims others = block_counts(out);
  const Range blocks{0, std::exchange(others[out.axis], 1)};
  const Range lines{0, blocks.size > 0 ? element_count(others) : 0};
  const ScaleAxis axis = scale_axis(out, out.axis);
  const auto share_band = [&](int64_t task, int) {
    const Range band = lines.piece(task, kLinesPerTask);
    for (int64_t line = band.begin; line < band.end(); ++line) {
      auto* bytes =
          static_cast<uint8_t*>(out.scales) + scale_offset(out, position_of(line, others));
      for (int64_t index = 0; index * count < blocks.size; ++index) {
        const Range run = blocks.piece(index, count);
        uint8_t largest = 0;
        for (int64_t i = run.begin; i < run.end(); ++i)
          largest = std::max(largest, bytes[axis.offset(i)]);
        for (int64_t i = run.begin; i < run.end(); ++i) bytes[axis.offset(i)] = largest;
      }
    }
  };
  parallel_for(ceil_div(lines.size, kLinesPerTask),
               workers_for(2 * static_cast<double>(lines.size * blocks.size), context), context,
               share_band);
}

/// Turns the blocks whose scale is NaN into blocks of zeros.
void clear_nan_blocks(const TileState& state) {
  const auto& [grid, tile, buffers] = state;
  const bool down = grid.rows().blocked;
  for (int64_t block = 0, count = grid.block_count(tile); block < count; ++block) {
    if (buffers.scales[block] != kE8M0NaN) continue;
    buffers.scales[block] = 0;
    for (int64_t i = 0; i < (down ? tile.rows.size : grid.block()); ++i)
      buffers.values[down ? i * tile.pitch + block : block * grid.block() + i] = 0;
  }
}

TileSize encode_tile_size(const Part& part, const Recipe& recipe) {
  TileSize size = kGeneralTile;
  if (has_short_path(recipe)) size.elements = kShortTileBytes * 8 / storage_bits(part.dense.dtype);
  // A tile of one whole row is measured while it is in the cache, and has one global scale.
  const MutableBlockView& out = part.blocks;
  const int64_t row = out.shape()[out.axis];
  const bool per_row = out.format == Format::nvfp4 &&
                       element_count(out.global_scale.shape) * row == element_count(out.shape());
  if (per_row && row >= kGeneralTile.elements && row <= kLongestMeasuredRow)
    size.elements = round_up(row, block_size(out.format));
  return size;
}

class Quantizer {
 public:
  Quantizer(const Part& part, const Recipe& recipe, Isa isa)
      : x_(part.dense), recipe_(recipe), out_(part.blocks), isa_(isa) {}

  /// `measures` says that the global scales of the tile's rows are yet to be found.
  void quantize_tile(const TileState& state, bool measures) const {
    const bool may_be_short = has_short_path(recipe_);
    Values values = may_be_short ? find_values(isa_, state, x_) : read_values(isa_, state, x_);
    const bool ordinary = find_maxima(isa_, state, values);
    if (measures) measure_row_scales(isa_, state, x_, ordinary, out_.global_scale);
    if (ordinary && may_be_short) {
      choose_scales(isa_, state, recipe_, out_);
      encode_short(isa_, state, values, recipe_, out_);
    } else {
      if (!is_widened(values, state)) values = read_values(isa_, state, x_);
      if (!ordinary) settle_special_values(state, recipe_);
      choose_scales(isa_, state, recipe_, out_);
      choose_factors(isa_, state, recipe_, out_.format);
      if (!ordinary) mark_nan_blocks(state, out_.format);
      encode_tile(isa_, state, out_.format, recipe_, values);
      write_codes(isa_, state, out_.codes);
    }
    store_scales(isa_, state, out_);
  }

  void encode_under_stored_scales(const TileState& state) const {
    const Values values = read_values(isa_, state, x_);
    load_scales(isa_, state, out_);
    clear_nan_blocks(state);
    choose_factors(isa_, state, recipe_, out_.format);
    encode_tile(isa_, state, out_.format, recipe_, values);
    write_codes(isa_, state, out_.codes);
  }

 private:
  const TensorView x_;
  const Recipe& recipe_;
  const MutableBlockView& out_;
  Isa isa_;
};

/// `measures` says that nvfp4's global scales, which are contiguous, are yet to be found.
void encode_blocks(const TensorView& x, const Recipe& recipe, const MutableBlockView& out,
                   bool measures, const Context& context) {
  const Isa isa = context.resolved_isa();
  with_plain_scales(out, Flow::encode, context, [&](const BlockView& plain) {
    const Part whole(x, plain);
    const bool by_tile =
        measures && TileGrid(whole, encode_tile_size(whole, recipe)).has_global_scale_per_row() &&
        !needs_staging(whole);
    if (measures && !by_tile) measure_global_scales(x, out.global_scale, context);
    for_each_part(whole, Flow::encode, context, [&](const Part& part, const Context& threads) {
      const Quantizer quantizer(part, recipe, isa);
      for_each_tile(TileGrid(part, encode_tile_size(part, recipe)), threads,
                    [&](const TileState& state) { quantizer.quantize_tile(state, by_tile); });
    });
    if (recipe.blocks_per_scale == 1) return;
    share_scales(whole.blocks, recipe.blocks_per_scale, context);
    for_each_part(whole, Flow::encode, context, [&](const Part& part, const Context& threads) {
      const Quantizer quantizer(part, recipe, isa);
      for_each_tile(TileGrid(part, kGeneralTile), threads,
                    [&](const TileState& state) { quantizer.encode_under_stored_scales(state); });
    });
  });
}

void decode_part(const Part& part, const Context& context) {
  const Isa isa = context.resolved_isa();
  const BlockView x = part.blocks;
  const TileGrid grid(part, kDecodeTile);
  if (ValueTables::serve(grid, x, part.dense.dtype)) {
    const ValueTables tables(x, part.dense.dtype, isa);
    return for_each_tile(grid, context,
                         [&](const TileState& state) { tables.decode(state, x, part.dense); });
  }
  for_each_tile(grid, context, [&](const TileState& state) {
    decode_tile(isa, state, x.codes, {x.format, load_scales(isa, state, x)}, part.dense);
  });
}

}  // namespace

void check_quantize(const TensorView& x, const MutableBlockView& out) {
  check_float(x.dtype, "x");
  const Footprint input = check_view(x, "x");
  for (const Footprint& part : check_view(out, "out")) check_disjoint(part, input, "x");
  check_output(out.codes, "out");
  check_same_shape(x.shape, out.shape());
  if (out.format == Format::nvfp4) check_output(out.global_scale, "the global scale of out");
}

void check_dequantize(const BlockView& x, const MutableTensorView& out) {
  check_float(out.dtype, "out");
  const Footprint output = check_output(out, "out");
  for (const Footprint& part : check_view(x, "x")) check_disjoint(output, part, "x");
  check_same_shape(x.shape(), out.shape);
}

void quantize(const TensorView& x, const MutableBlockView& out, const QuantizeOptions& options,
              const Context& caller_context) {
  const TracedCall call(caller_context, "quantize", x, out);
  const Context& context = call.context();
  const Recipe recipe = make_recipe(out.format, options);
  check_quantize(x, out);
  if (out.format != Format::nvfp4) return encode_blocks(x, recipe, out, false, context);

  // Global scales are decided in a tensor of our own, so nothing is written if given ones are bad.
  const Tensor globals(DType::float32, out.global_scale.shape);
  MutableBlockView staged = out;
  staged.global_scale = globals;
  const bool measures = !options.global_scale && recipe.has_global_scale;
  if (!measures) {
    static constexpr float kOne = 1;
    copy_global_scales(options.global_scale.value_or(TensorView(&kOne, DType::float32, {})),
                       globals, context);
  }
  encode_blocks(x, recipe, staged, measures, context);
  cast(globals, out.global_scale, {}, context);
}

void dequantize(const BlockView& x, const MutableTensorView& out, const Context& caller_context) {
  const TracedCall call(caller_context, "dequantize", x, out);
  const Context& context = call.context();
  check_dequantize(x, out);
  with_plain_scales(x, Flow::decode, context, [&](const BlockView& plain) {
    for_each_part(Part(out, plain), Flow::decode, context, decode_part);
  });
}

}  // namespace nibblas
