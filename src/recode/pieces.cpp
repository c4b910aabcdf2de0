#include "recode/pieces.h"

#include <algorithm>
#include <numeric>

#include "core/integer.h"
#include "formats/scale_layout.h"

namespace nibblas {
namespace {

// Small enough to stay in a core's caches, and large enough to be worth a write.
constexpr int64_t kPieceElements = int64_t{1} << 18;

/// Along each axis, the multiple of elements at which the tensor may be cut. It may not be cut
/// along the axes past the end.
Dims cutting_steps(const TensorSpec& spec) {
  const int rank = shape_of(spec).size();
  const auto* block = std::get_if<BlockSpec>(&spec);
  if (block == nullptr) {
    Dims steps = Dims::filled(rank, 1);
    if (rank > 0 && storage_bits(std::get<DenseSpec>(spec).dtype) == 4) steps.back() = 2;
    return steps;
  }
  const int axis = block->blocked_axis();
  const bool k_inner = axis == rank - 1;
  const ScaleGroup group = scale_group(block->format, block->layout);
  if (block->scale_order == (k_inner ? ScaleOrder::k_outer : ScaleOrder::k_inner) ||
      (group.rows > 1 && !k_inner)) {
    return Dims::filled(rank - 2, 1);  // The scales of a matrix are stored transposed.
  }
  Dims steps = Dims::filled(axis, 1);
  if (group.rows > 1) {
    steps.back() = group.rows;
  } else if (block->global_scope != GlobalScope::row) {
    steps.push_back(int64_t{block_size(block->format)} * group.blocks);
  }
  return steps;
}

Dims common_steps(std::span<const TensorSpec> specs) {
  Dims common = Dims::filled(shape_of(specs.front()).size(), 1);
  for (const TensorSpec& spec : specs) {
    const Dims steps = cutting_steps(spec);
    common = Dims(std::span(common.begin(), std::min(common.size(), steps.size())));
    // Steps are powers of two, so the larger is a multiple of both.
    for (int i = 0; i < common.size(); ++i) common[i] = std::max(common[i], steps[i]);
  }
  return common;
}

int64_t scale_offset(const BlockSpec& spec, const Piece& piece) {
  const ScaleGroup group = scale_group(spec.format, spec.layout);
  const Dims strides = spec.scale_strides();
  int64_t offset = 0;
  for (int axis = 0; axis < strides.size(); ++axis) {
    const int64_t step = axis == spec.blocked_axis()  ? block_size(spec.format) * group.blocks
                         : axis >= strides.size() - 2 ? group.rows
                                                      : 1;
    offset += piece.origin[axis] / step * strides[axis];
  }
  return offset;
}

int64_t element_offset(const DenseSpec& spec, const Piece& piece) {
  return broadcast_offset(spec.shape, contiguous_strides(spec.dtype, spec.shape), piece) *
         storage_bits(spec.dtype) / 8;
}

}  // namespace

Pieces::Pieces(std::span<const TensorSpec> specs, bool whole_matrices, int64_t block_size)
    : shape_(shape_of(specs.front())), largest_(shape_) {
  Dims steps = common_steps(specs);
  const auto* block = std::get_if<BlockSpec>(&specs.back());
  if (block != nullptr && block->blocked_axis() < steps.size())
    steps.back() = std::lcm(steps.back(), block_size);
  while (whole_matrices && steps.size() > shape_.size() - 2)
    steps = steps.without(steps.size() - 1);
  if (element_count(shape_) <= kPieceElements) return;
  const Dims inner = contiguous_strides(DType::uint8, shape_);
  for (int axis = 0; axis < steps.size(); ++axis) {
    const int64_t fitting = round_down(kPieceElements / inner[axis], steps[axis]);
    largest_[axis] = std::max(fitting, steps[axis]);
    size_ *= ceil_div(shape_[axis], largest_[axis]);
    if (fitting > 0) break;
  }
}

Piece Pieces::operator[](int64_t index) const {
  Piece piece{Dims::filled(shape_.size(), 0), shape_};
  for (int axis = shape_.size() - 1; axis >= 0 && size_ > 1; --axis) {
    const int64_t count = ceil_div(shape_[axis], largest_[axis]);
    const Range range = Range{0, shape_[axis]}.piece(index % count, largest_[axis]);
    piece.origin[axis] = range.begin;
    piece.shape[axis] = range.size;
    index /= count;
  }
  return piece;
}

int64_t broadcast_offset(const Dims& shape, const Dims& strides, const Piece& piece) {
  int64_t offset = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) offset += piece.origin[axis] * strides[axis];
  }
  return offset;
}

std::vector<int64_t> part_offsets(const TensorSpec& whole, const Piece& piece) {
  if (const auto* dense = std::get_if<DenseSpec>(&whole)) return {element_offset(*dense, piece)};
  const auto& block = std::get<BlockSpec>(whole);
  return {element_offset({element_dtype(block.format), block.shape}, piece),
          scale_offset(block, piece),
          element_offset({DType::float32, block.global_shape()}, piece)};
}

TensorSpec with_shape(TensorSpec spec, const Dims& shape) {
  std::visit([&](auto& kind) { kind.shape = shape; }, spec);
  return spec;
}

StoredTensor piece_of(const StoredTensor& whole, const Piece& piece) {
  StoredTensor result{whole.name, with_shape(whole.spec, piece.shape), {}};
  const std::vector<int64_t> offsets = part_offsets(whole.spec, piece);
  for (const DenseSpec& part : part_specs(result.spec)) {
    const size_t index = result.parts.size();
    result.parts.push_back(whole.parts[index].part(offsets[index], part.bytes()));
  }
  return result;
}

void Evictor::done_with(const StoredTensor& piece) {
  constexpr int64_t kMostBytes = int64_t{16} << 20;
  constexpr size_t kMostParts = 64;
  waiting_.insert(waiting_.end(), piece.parts.begin(), piece.parts.end());
  bytes_ += stored_bytes(piece.spec);
  if (bytes_ >= kMostBytes || waiting_.size() >= kMostParts) evict();
}

void Evictor::evict() {
  for (const SharedBytes& part : waiting_) part.evict();
  waiting_.clear();
  bytes_ = 0;
}

void for_each_piece(std::initializer_list<const StoredTensor*> tensors,
                    const std::function<void(const Piece&, std::span<const StoredTensor>)>& visit) {
  std::vector<TensorSpec> specs;
  for (const StoredTensor* tensor : tensors) specs.push_back(tensor->spec);
  const Pieces pieces(specs);
  Evictor evictor;
  for (int64_t index = 0; index < pieces.size(); ++index) {
    std::vector<StoredTensor> parts;
    for (const StoredTensor* tensor : tensors) parts.push_back(piece_of(*tensor, pieces[index]));
    visit(pieces[index], parts);
    for (const StoredTensor& part : parts) evictor.done_with(part);
  }
}

}  // namespace nibblas
