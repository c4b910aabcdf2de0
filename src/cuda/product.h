// One product of two matrices on the device, and the ways to compute it.
#pragma once

#include "cuda/aligned.h"
#include "cuda/kernels/finish.h"
#include "cuda/launch.h"
#include "matmul/problem.h"

namespace nibblas::cuda {

/// A product is cut into panels of at most this size, which bounds its workspace. The largest still
/// gives each of an H100's multiprocessors about four tiles.
struct PanelLimits {
  int64_t rows = 2048;
  int64_t columns = 8192;
  int64_t operand_bytes = 128 << 20;  ///< Once it is expanded.
};

/// Panels begin at multiples of this, and their sums are padded to one.
inline constexpr int kPanelStep = 16;

class Product {
 public:
  Product(const Problem& problem, const PanelLimits& limits, Stream stream);

  Rows a(Range rows) const { return rows_of(problem.a.matrix, a_, rows); }
  Rows b(Range columns) const { return rows_of(problem.b.matrix, b_, columns); }
  Ending ending(Range rows, Range columns) const;

  /// The most rows or columns of a panel, where each expanded element takes this many bytes.
  int64_t panel_rows(int bytes) const { return panel_size(limits_.rows, bytes); }
  int64_t panel_columns(int bytes) const { return panel_size(limits_.columns, bytes); }

  const Problem& problem;
  const Stream stream;
  const int64_t depth;  ///< Padded.

 private:
  Rows rows_of(const Matrix& matrix, const Aligned& elements, Range part) const;
  int64_t panel_size(int64_t most, int bytes) const;

  PanelLimits limits_;
  Aligned a_;
  Aligned b_;
};

template <class Visit>
void for_each_panel(Range whole, int64_t size, Visit visit) {
  for (int64_t index = 0; index * size < whole.size; ++index) visit(whole.piece(index, size));
}

/// sums [a_rows, b_rows] = a x transpose(b), all row-major. Pitches count elements.
struct RowProduct {
  DType dtype;
  int64_t depth;

  struct Side {
    const void* data;
    int64_t rows;
    int64_t pitch;
  };

  void operator()(const Side& a, const Side& b, void* sums, int64_t pitch, Stream stream) const {
    run_gemm({dtype, b.rows, a.rows, depth, b.data, b.pitch, a.data, a.pitch, sums, pitch}, stream);
  }
};

/// Turns the sums of a rectangle into its output.
template <class Sums>
void finish(const Product& product, Range rows, Range columns, const Sums& sums) {
  launch_threads(Finish<Sums>{{}, rows.size, sums, product.ending(rows, columns)},
                 rows.size * ceil_div(columns.size, 8), product.stream);
}

/// MXFP4 x MXFP4, exactly, in int8.
void multiply_folded(const Product& product);

/// One rectangle of any pair, exactly.
void multiply_in_float64(const Product& product, Range rows, Range columns);

/// Under rule 2, by the kernel for few rows or else by cuBLASLt.
void multiply_bounded(const Product& product);

/// The public matmul, whose limits are the defaults.
void matmul(const Operand& a, const Operand& b, const MutableTensorView& out,
            const MatmulOptions& options, const PanelLimits& limits, Stream stream);

}  // namespace nibblas::cuda
