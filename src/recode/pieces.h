// Cuts a tensor into pieces whose elements, scales and global scales are each contiguous, so that
// a piece is a stored tensor too. A piece is one index on the first axes, a range on the next, and
// the whole of the rest.
#pragma once

#include <initializer_list>
#include <vector>

#include "nibblas/stored.h"

namespace nibblas {

struct Piece {
  Dims origin;
  Dims shape;
};

/// Pieces in row-major order that suit all these dense or block specs, which have one shape.
std::vector<Piece> cut_into_pieces(std::initializer_list<TensorSpec> specs);

/// Where each part of the piece begins within that part of the whole, in bytes.
std::vector<int64_t> part_offsets(const TensorSpec& whole, const Piece& piece);

/// The offset of the piece's first element in a tensor that is broadcast over the whole.
int64_t broadcast_offset(const Dims& shape, const Dims& strides, const Piece& piece);

TensorSpec with_shape(TensorSpec spec, const Dims& shape);

/// A piece of a tensor, whose mapped pages are evicted when it goes.
struct BorrowedPiece : StoredTensor {
  BorrowedPiece(const StoredTensor& whole, const Piece& piece);
  BorrowedPiece(const BorrowedPiece&) = delete;
  BorrowedPiece& operator=(const BorrowedPiece&) = delete;
  ~BorrowedPiece();
};

}  // namespace nibblas
