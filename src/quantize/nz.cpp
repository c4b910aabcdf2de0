// Ascend's NZ layout cuts a matrix [R, C] into strips of c0 columns, and stores each strip whole,
// with R padded to a multiple of 16: element (r, c) is at [c / c0][r][c % c0].

#include <algorithm>
#include <cstring>

#include "core/check.h"
#include "core/index.h"
#include "core/integer.h"
#include "core/parallel.h"
#include "core/views.h"
#include "formats/traced_call.h"
#include "nibblas/layouts.h"
#include "quantize/contiguous_rows.h"

namespace nibblas {
namespace {

constexpr int64_t kFractalRows = 16;

/// One row of one strip. Offsets and sizes are in bytes.
struct Piece {
  int64_t matrix;
  int64_t nz;
  int64_t bytes;  ///< Of data: 0 in a padding row.
  int64_t padded_bytes;
  bool ends_mid_byte;
};

template <class Visit>
void for_each_piece(const TensorView& x, const TensorView& nz, const Context& context,
                    Visit visit) {
  if (x.dtype != nz.dtype)
    fail<TypeError>("the matrix is {}, but its NZ form is {}", name(x.dtype), name(nz.dtype));
  const Dims shape = nz_shape(x.dtype, x.shape, nz.rank() > 0 ? nz.shape.back() : 0);
  if (nz.shape != shape) {
    fail("the NZ form of shape {} has shape {}, not {}", to_string(x.shape), to_string(shape),
         to_string(nz.shape));
  }
  if (element_count(shape) == 0) return;
  const int last = x.rank() - 1;
  if (!is_contiguous(nz) || (x.strides[last] != 1 && x.shape[last] > 1)) {
    fail("NZ conversion needs a contiguous NZ tensor, and a matrix whose last axis is contiguous");
  }

  const int bits = storage_bits(x.dtype);
  const int64_t c0 = shape.back();
  const int64_t strips = shape[last - 1];
  const int64_t bands = shape[last];
  const Dims batch = x.shape.without(last).without(last - 1);
  const int workers =
      workers_for(0.2 * static_cast<double>(contiguous_bytes(x.dtype, shape)), context);
  parallel_for(element_count(batch) * bands, workers, context, [&](int64_t task, int) {
    const int64_t matrix = task / bands;
    const int64_t first_row = task % bands * kFractalRows;
    const int64_t base = offset_of(position_of(matrix, batch), x.strides);
    for (int64_t strip = 0; strip < strips; ++strip) {
      for (int64_t row = first_row; row < first_row + kFractalRows; ++row) {
        const bool real = row < x.shape[last - 1];
        const int64_t count = real ? std::min(c0, x.shape[last] - strip * c0) : 0;
        visit(Piece{real ? (base + row * x.strides[last - 1] + strip * c0) * bits / 8 : 0,
                    ((matrix * strips + strip) * bands * kFractalRows + row) * c0 * bits / 8,
                    ceil_div(count * bits, 8), c0 * bits / 8, count * bits % 8 != 0});
      }
    }
  });
}

void copy_piece(uint8_t* to, const uint8_t* from, const Piece& piece) {
  std::memcpy(to, from, piece.bytes);
  if (piece.ends_mid_byte) to[piece.bytes - 1] &= 0xF;
}

}  // namespace

Dims nz_shape(DType dtype, const Dims& shape, int64_t c0) {
  element_count(shape);
  const int rank = shape.size();
  if (rank < 2) fail("the NZ layout is for matrices, not shape {}", to_string(shape));
  if (c0 == 0) c0 = 256 / storage_bits(dtype);
  if (c0 < 2 || c0 > 1024 || c0 % 2 != 0) fail("c0 must be even and from 2 to 1024, not {}", c0);
  Dims result = shape;
  result[rank - 2] = ceil_div(shape[rank - 1], c0);
  result[rank - 1] = ceil_div(shape[rank - 2], kFractalRows);
  result.push_back(kFractalRows);
  result.push_back(c0);
  return result;
}

void to_nz(const TensorView& x, const MutableTensorView& nz, const Context& caller_context) {
  const TracedCall call(caller_context, "to_nz", x, nz);
  const Context& context = call.context();
  check_disjoint(check_output(nz, "nz"), check_view(x, "x"), "x");
  std::optional<Tensor> copy;
  const TensorView rows = with_contiguous_rows(x, copy, context);
  for_each_piece(rows, nz, context, [&](const Piece& piece) {
    uint8_t* to = static_cast<uint8_t*>(nz.data) + piece.nz;
    copy_piece(to, static_cast<const uint8_t*>(rows.data) + piece.matrix, piece);
    if (piece.bytes < piece.padded_bytes)
      std::memset(to + piece.bytes, 0, piece.padded_bytes - piece.bytes);
  });
}

void from_nz(const TensorView& nz, const MutableTensorView& out, const Context& caller_context) {
  const TracedCall call(caller_context, "from_nz", nz, out);
  const Context& context = call.context();
  check_disjoint(check_output(out, "out"), check_view(nz, "nz"), "nz");
  for_each_piece(out, nz, context, [&](const Piece& piece) {
    copy_piece(static_cast<uint8_t*>(out.data) + piece.matrix,
               static_cast<const uint8_t*>(nz.data) + piece.nz, piece);
  });
}

}  // namespace nibblas
