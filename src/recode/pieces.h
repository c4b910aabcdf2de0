// Cuts a tensor into pieces whose elements, scales and global scales are each contiguous, so that
// a piece is a stored tensor too. A piece is one index on the first axes, a range on the next, and
// the whole of the rest.
#pragma once

#include <functional>
#include <initializer_list>
#include <span>
#include <vector>

#include "nibblas/stored.h"

namespace nibblas {

struct Piece {
  Dims origin;
  Dims shape;
};

/// The pieces, in row-major order, that suit all of some dense or block specs of one shape.
class Pieces {
 public:
  /// `block_size` is as in QuantizeOptions.
  explicit Pieces(std::span<const TensorSpec> specs, bool whole_matrices = false,
                  int64_t block_size = 1);

  int64_t size() const { return size_; }
  Piece operator[](int64_t index) const;

 private:
  Dims shape_;
  Dims largest_;
  int64_t size_ = 1;
};

/// Where each part of the piece begins within that part of the whole, in bytes.
std::vector<int64_t> part_offsets(const TensorSpec& whole, const Piece& piece);

/// The offset of the piece's first element in a tensor that is broadcast over the whole.
int64_t broadcast_offset(const Dims& shape, const Dims& strides, const Piece& piece);

TensorSpec with_shape(TensorSpec spec, const Dims& shape);

StoredTensor piece_of(const StoredTensor& whole, const Piece& piece);

/// Evicts the mapped pages of pieces, many at a time: neighbours share pages, and each eviction
/// interrupts the other threads.
class Evictor {
 public:
  Evictor() = default;
  Evictor(const Evictor&) = delete;
  Evictor& operator=(const Evictor&) = delete;
  ~Evictor() { evict(); }

  void done_with(const StoredTensor& piece);

 private:
  void evict();

  std::vector<SharedBytes> waiting_;
  int64_t bytes_ = 0;
};

/// Visits the same piece of each of the tensors, one piece after another.
void for_each_piece(std::initializer_list<const StoredTensor*> tensors,
                    const std::function<void(const Piece&, std::span<const StoredTensor>)>& visit);

}  // namespace nibblas
