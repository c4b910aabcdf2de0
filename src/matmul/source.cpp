#include "matmul/source.h"

#include <algorithm>
#include <cstring>

#include "core/check.h"
#include "core/parallel.h"
#include "core/span_timer.h"

namespace nibblas {
namespace {

/// A contiguous copy, for shapes so thin that whole panels would be mostly padding.
Prepacked::Storage copy_compactly(const BlockMatrix& matrix) {
  const int64_t lines = matrix.k_inner ? matrix.rows : matrix.depth;
  const int64_t pitch = ceil_div(matrix.k_inner ? matrix.depth : matrix.rows, 2);
  const int64_t blocks = matrix.blocks();
  const int64_t bytes = lines * pitch + matrix.rows * blocks;
  std::shared_ptr<void> memory = allocate(bytes);
  auto* codes = static_cast<uint8_t*>(memory.get());
  uint8_t* scales = codes + lines * pitch;

  BlockMatrix copy = matrix;
  copy.codes = codes;
  copy.pitch = pitch;
  copy.scales = scales;
  copy.scale_map = {{blocks}, {1}};
  for (int64_t line = 0; line < lines && pitch > 0; ++line) {
    std::memcpy(codes + line * pitch, matrix.codes + line * matrix.pitch, pitch);
  }
  for (int64_t i = 0; i < matrix.rows * blocks; ++i) {
    scales[i] = matrix.scale(i / blocks, i % blocks);
  }
  return {{copy}, std::move(memory), bytes};
}

}  // namespace

void Source::pack_into(const PackedPanels& panels, Isa isa, const Context& context) {
  // Pieces follow the source's lines, so that reads are long and a piece stays in level 2.
  const int64_t piece_rows = matrix.k_inner ? 2 * kPanelRows : 2048;
  const int64_t piece_blocks = matrix.k_inner ? 256 : 4;
  const int64_t across = ceil_div(matrix.rows, piece_rows);
  const int64_t along = ceil_div(matrix.blocks(), piece_blocks);
  const double nanoseconds = 0.1 * static_cast<double>(matrix.rows * matrix.depth);

  parallel_for(
      across * along, workers_for(nanoseconds, context), context, [&](int64_t index, int worker) {
        SpanTimer timer(context.trace, worker);
        const Range rows = Range{0, matrix.rows}.piece(index / along, piece_rows);
        const Range blocks = Range{0, matrix.blocks()}.piece(index % along, piece_blocks);
        pack_panels(isa, matrix, rows, blocks, panels.from(rows.begin / kPanelRows, blocks.begin));
        timer.lap(Stage::pack, "panels");
      });
  packed = panels;
}

Source make_source(const BlockView& view, Side side) {
  const bool left = side == Side::left;
  const BlockMatrix matrix = as_matrix(view, left ? "a" : "b");
  if (view.axis != (left ? 1 : 0)) {
    fail(
        "{} has shape {} and is blocked along axis {}, but matmul needs blocks along K, axis {} "
        "of {}: pass it transposed (.T or .mT; transposed() in C++), or quantize it with axis={}",
        left ? "a" : "b", to_string(view.shape()), view.axis, 1 - view.axis,
        left ? "[M, K]" : "[K, N]", left ? -1 : -2);
  }
  return {matrix};
}

Prepacked pack(const BlockView& b, const Context& context) {
  const Isa isa = context.resolved_isa();
  Prepacked::Storage storage{make_source(b, Side::right), nullptr};
  const BlockMatrix matrix = storage.source.matrix;
  const int64_t tight_bytes = matrix.rows * matrix.depth / 2 + matrix.rows * matrix.blocks();
  storage.bytes = PackedPanels::bytes(matrix.rows, matrix.blocks());

  if (storage.bytes > tight_bytes + tight_bytes / 10) {
    storage = copy_compactly(matrix);
  } else {
    storage.memory = allocate(storage.bytes);
    Arena arena(storage.memory.get());
    storage.source.pack_into(PackedPanels::take(arena, matrix.rows, matrix.blocks()), isa, context);
  }
  return Prepacked(std::make_shared<Prepacked::Storage>(std::move(storage)));
}

Format Prepacked::format() const { return storage_->source.matrix.format; }
int64_t Prepacked::bytes() const { return storage_->bytes; }
Dims Prepacked::shape() const {
  return {storage_->source.matrix.depth, storage_->source.matrix.rows};
}

}  // namespace nibblas
