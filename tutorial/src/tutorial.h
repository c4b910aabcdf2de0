// What the tutorial's programs share.
#pragma once

#include <nibblas/dist/dist.h>
#include <nibblas/nibblas.h>

#include <vector>

namespace tutorial {

using namespace nibblas;
using namespace nibblas::dist;

/// Notebook 3. Each rank has a [M, K] and b [K, N], with a K of its own. out gets the rows
/// shard(M, ranks, rank) of the sum of all the products. It is row-major float32.
void reduce_scatter(Communicator& comm, const BlockView& a, const BlockView& b,
                    const MutableTensorView& out, int rounds);

/// Notebook 4. Each rank has a [M, K] and b [K, N]. out [ranks x M, N] gets all the products,
/// stacked in rank order. It is row-major float32.
void all_gather(Communicator& comm, const BlockView& a, const BlockView& b,
                const MutableTensorView& out);

/// Some rows or columns of a float32 matrix, in the same memory.
inline MutableTensorView rows_of(MutableTensorView matrix, const Interval& rows) {
  matrix.data = static_cast<float*>(matrix.data) + rows.begin * matrix.strides[0];
  matrix.shape[0] = rows.size();
  return matrix;
}

inline MutableTensorView columns_of(const MutableTensorView& matrix, const Interval& columns) {
  return rows_of(matrix.transposed(), columns).transposed();
}

/// out = ((parts[0] + parts[1]) + ...), for float32 matrices with contiguous rows.
inline void add_in_order(const std::vector<TensorView>& parts, const MutableTensorView& out) {
  for (int64_t row = 0; row < out.shape[0] && out.shape[1] > 0; ++row) {
    float* sum = static_cast<float*>(out.data) + row * out.strides[0];
    for (size_t i = 0; i < parts.size(); ++i) {
      const float* part = static_cast<const float*>(parts[i].data) + row * parts[i].strides[0];
      for (int64_t j = 0; j < out.shape[1]; ++j) sum[j] = i == 0 ? part[j] : sum[j] + part[j];
    }
  }
}

}  // namespace tutorial
