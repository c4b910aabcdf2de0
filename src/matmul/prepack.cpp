#include <numeric>

#include "core/check.h"
#include "core/index.h"
#include "formats/traced_call.h"
#include "matmul/stack.h"
#include "nibblas/permute.h"

namespace nibblas {
namespace {

using Storage = Prepacked::Storage;

Dims same_axes(int rank) {
  Dims axes = Dims::filled(rank, 0);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// The same tensor with its last two axes in the order of memory.
template <class View>
View as_stored(const View& view, bool k_outer) {
  return view.rank() < 2 || k_outer ? view : view.transposed();
}

Storage copy_compactly(const TensorView& b, bool k_outer, const Context& context) {
  const TensorView from = as_stored(b, k_outer);
  const auto copy = std::make_shared<Tensor>(from.dtype, from.shape);
  permute(from, same_axes(b.rank()), *copy, context);
  return {make_stack(as_stored<TensorView>(*copy, k_outer), Side::right), copy, copy->bytes()};
}

Storage copy_compactly(const BlockView& b, bool k_outer, const Context& context) {
  const BlockView from = as_stored(b, k_outer);
  BlockSpec spec = permuted_spec(from, same_axes(b.rank()));
  spec.layout = ScaleLayout::plain;
  const auto copy = std::make_shared<BlockTensor>(spec);
  permute(from, same_axes(b.rank()), *copy, context);
  const int64_t globals = b.format == Format::nvfp4 ? element_count(spec.global_shape()) : 0;
  return {make_stack(as_stored<BlockView>(*copy, k_outer), Side::right), copy,
          spec.code_bytes() + spec.scale_bytes() + 4 * globals};
}

Dims batch_shape(const Stack& stack) {
  return Dims(std::span(stack.shape.begin(), stack.steps.size()));
}

/// Lays all the matrices' panels end to end, and then their global scales.
Stack lay_out(const Stack& source, Arena& arena) {
  const Matrix& matrix = source.first.matrix;
  const int64_t count = element_count(batch_shape(source));
  const int64_t panels = ceil_div(matrix.rows, kPanelRows);
  const int64_t globals = matrix.globals == nullptr   ? 0
                          : matrix.global_stride == 0 ? 1
                                                      : matrix.rows;

  Stack stack = source;
  Matrix& kind = stack.first.matrix;
  stack.first.packed =
      PackedPanels::take(arena, matrix, count * panels * kPanelRows, blocks_of(matrix));
  kind.elements = kind.scales = nullptr;
  kind.globals = globals > 0 ? arena.take<uint8_t>(4 * count * globals) : nullptr;
  kind.global_stride = globals > 1 ? 1 : 0;
  int64_t inner = 1;
  for (int axis = static_cast<int>(stack.steps.size()) - 1; axis >= 0;
       inner *= stack.shape[axis--]) {
    const int64_t matrices = stack.shape[axis] > 1 ? inner : 0;
    stack.steps[axis] = {.globals = matrices * globals, .panels = matrices * panels};
  }
  return stack;
}

void fill(const Stack& source, const Stack& target, const Context& context) {
  const Isa isa = context.resolved_isa();
  const Dims batch = batch_shape(source);
  for (int64_t index = 0; index < element_count(batch); ++index) {
    const Dims position = position_of(index, batch);
    Source from = source.first;
    Source to = target.first;
    for (int axis = 0; axis < batch.size(); ++axis) {
      advance(from, source.steps[axis], position[axis]);
      advance(to, target.steps[axis], position[axis]);
    }
    // The other operand is not known yet, so everything is looked for.
    from.pack_into(*to.packed, {.zero_blocks = true, .extremes = true}, isa, context);
    if (to.matrix.globals == nullptr) continue;
    for (int64_t row = 0; row < (to.matrix.global_stride != 0 ? to.matrix.rows : 1); ++row) {
      store(const_cast<uint8_t*>(to.matrix.globals) + 4 * row,
            load<float>(from.matrix.globals + 4 * row * from.matrix.global_stride));
    }
  }
}

template <class View>
Prepacked pack_view(const View& b, const Context& caller_context) {
  const TracedCall call(caller_context, "pack", b, b);
  const Context& context = call.context();
  const Stack source = make_stack(b, Side::right);
  const Matrix& matrix = source.first.matrix;
  Arena measured;
  lay_out(source, measured);
  const int scale_bits = matrix.format != nullptr ? storage_bits(matrix.format->scale_dtype) : 0;
  const int64_t elements = element_count(source.shape);
  const int64_t tight =
      elements * matrix.bits / 8 +
      (scale_bits > 0 ? elements / matrix.format->block_size * scale_bits / 8 : 0);

  // Shapes so thin that whole panels would be mostly padding are kept as they are.
  if (measured.used() > tight + tight / 10 || elements == 0) {
    return Prepacked(std::make_shared<Storage>(copy_compactly(b, matrix.row_stride == 1, context)));
  }
  const std::shared_ptr<void> memory = allocate(measured.used());
  Arena arena(memory.get());
  const auto storage =
      std::make_shared<Storage>(Storage{lay_out(source, arena), memory, measured.used()});
  fill(source, storage->stack, context);
  return Prepacked(storage);
}

}  // namespace

Prepacked pack(const Operand& b, const Context& context) {
  if (const auto* blocks = std::get_if<BlockView>(&b)) return pack_view(*blocks, context);
  if (const auto* dense = std::get_if<TensorView>(&b)) return pack_view(*dense, context);
  return std::get<Prepacked>(b);
}

bool Prepacked::is_dense() const { return storage_->stack.first.matrix.format == nullptr; }
DType Prepacked::dtype() const { return storage_->stack.first.matrix.dtype; }
Dims Prepacked::shape() const { return storage_->stack.shape; }
int64_t Prepacked::bytes() const { return storage_->bytes; }

Format Prepacked::format() const {
  if (is_dense()) fail<TypeError>("a prepacked {} operand has no block format", name(dtype()));
  return static_cast<Format>(storage_->stack.first.matrix.format - kBlockFormats);
}

Prepacked Prepacked::columns(int64_t begin, int64_t end) const {
  Stack part = storage_->stack;
  const int64_t all = part.first.matrix.rows;
  if (part.shape.size() < 2 || begin < 0 || begin > end || end > all ||
      (begin % kPanelRows != 0 && begin < end)) {
    fail(
        "columns {} to {} of a prepacked operand of shape {} must lie in it, and start at a "
        "multiple of {}",
        begin, end, to_string(part.shape), kPanelRows);
  }
  part.shape.back() = end - begin;
  part.first.matrix = part.first.matrix.slice({begin, end - begin});
  if (part.first.packed) part.first.packed = part.first.packed->from(begin / kPanelRows, 0);
  const int64_t bytes = all > 0 ? storage_->bytes / all * (end - begin) : 0;
  return Prepacked(std::make_shared<Storage>(Storage{std::move(part), storage_->memory, bytes}));
}

Prepacked Prepacked::operator[](int64_t index) const {
  const Stack& whole = storage_->stack;
  if (whole.steps.empty() || index < 0 || index >= whole.shape[0]) {
    fail("a prepacked operand of shape {} has no matrix {}", to_string(whole.shape), index);
  }
  Stack part{whole.first, whole.shape.without(0), {whole.steps.begin() + 1, whole.steps.end()}};
  advance(part.first, whole.steps[0], index);
  return Prepacked(std::make_shared<Storage>(
      Storage{std::move(part), storage_->memory, storage_->bytes / whole.shape[0]}));
}

}  // namespace nibblas
