#include "recode/pieces.h"

#include <algorithm>

#include "core/integer.h"
#include "formats/scale_layout.h"

namespace nibblas {
namespace {

// With its float32 values before and after, a piece fits a level 3 cache.
constexpr int64_t kPieceElements = int64_t{1} << 20;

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

Dims common_steps(std::initializer_list<TensorSpec> specs) {
  Dims common = Dims::filled(shape_of(*specs.begin()).size(), 1);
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

std::vector<Piece> cut_into_pieces(std::initializer_list<TensorSpec> specs) {
  const Dims& shape = shape_of(*specs.begin());
  const Dims steps = common_steps(specs);
  Piece piece{Dims::filled(shape.size(), 0), shape};
  if (element_count(shape) <= kPieceElements || steps.empty()) return {piece};

  const Dims inner = contiguous_strides(DType::uint8, shape);
  int cut = 0;
  while (cut + 1 < steps.size() && inner[cut] > kPieceElements / steps[cut]) piece.shape[cut++] = 1;
  const int64_t length = std::max(round_down(kPieceElements / inner[cut], steps[cut]), steps[cut]);

  std::vector<Piece> pieces;
  for (int64_t start = 0; start < element_count(shape); start += element_count(piece.shape)) {
    for (int axis = 0; axis <= cut; ++axis) piece.origin[axis] = start / inner[axis] % shape[axis];
    piece.shape[cut] = std::min(length, shape[cut] - piece.origin[cut]);
    pieces.push_back(piece);
  }
  return pieces;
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

BorrowedPiece::BorrowedPiece(const StoredTensor& whole, const Piece& piece)
    : StoredTensor{whole.name, with_shape(whole.spec, piece.shape), {}} {
  const std::vector<int64_t> offsets = part_offsets(whole.spec, piece);
  for (const DenseSpec& part : part_specs(spec)) {
    parts.push_back(whole.parts[parts.size()].part(offsets[parts.size()], part.bytes()));
  }
}

BorrowedPiece::~BorrowedPiece() {
  for (const SharedBytes& part : parts) part.evict();
}

}  // namespace nibblas
