// Ascend's NZ layout cuts a matrix [R, C] into strips of c0 columns, and stores each strip whole,
// with R padded to a multiple of 16: element (r, c) is at [c / c0][r][c % c0].

#include <utility>

#include "core/check.h"
#include "core/integer.h"
#include "core/views.h"
#include "formats/traced_call.h"
#include "nibblas/layouts.h"
#include "permute/move.h"
#include "quantize/part.h"

namespace nibblas {
namespace {

constexpr int64_t kFractalRows = 16;
constexpr int64_t kWidestStrip = 1024;

void check_nz(const TensorView& x, const TensorView& nz) {
  if (x.dtype != nz.dtype)
    fail<TypeError>("the matrix is {}, but its NZ form is {}", name(x.dtype), name(nz.dtype));
  const Dims shape = nz_shape(x.dtype, x.shape, nz.rank() > 0 ? nz.shape.back() : 0);
  if (nz.shape != shape) {
    fail("the NZ form of shape {} has shape {}, not {}", to_string(x.shape), to_string(shape),
         to_string(nz.shape));
  }
  if (element_count(shape) > 0 && !is_contiguous(nz)) fail("the NZ tensor must be contiguous");
}

/// Some rows and columns of some strips, of every matrix.
struct NzBox {
  Range rows;
  Range strips;
  Range columns;
};

/// A box of the NZ tensor, as [..., rows, strips, columns].
MutableTensorView nz_box(const TensorView& nz, const NzBox& box) {
  const int last = nz.rank() - 2;
  const int64_t c0 = nz.shape.back();
  MutableTensorView view = as_mutable(nz);
  view.shape = nz.shape.without(last + 1);
  view.strides = contiguous_strides(nz.dtype, nz.shape).without(last + 1);
  const int64_t strip = view.strides[last - 2];
  int64_t offset = 0;
  int axis = last - 2;
  for (const auto& [range, stride] : {std::pair(box.rows, c0), std::pair(box.strips, strip),
                                      std::pair(box.columns, int64_t{1})}) {
    view.shape[axis] = range.size;
    view.strides[axis++] = stride;
    offset += range.begin * stride;
  }
  view.data = element_address(view, offset);
  return view;
}

/// Copies the whole strips, and then what there is of the last one.
void copy_strips(const TensorView& x, const TensorView& nz, Flow flow, const Context& context) {
  const int64_t c0 = nz.shape.back();
  const Range rows{0, x.shape[x.rank() - 2]};
  const int64_t whole = x.shape.back() / c0;
  for (const NzBox& box :
       {NzBox{rows, {0, whole}, {0, c0}}, NzBox{rows, {whole, 1}, {0, x.shape.back() % c0}}}) {
    if (box.strips.size * box.columns.size == 0) continue;
    const MutableTensorView strips = nz_box(nz, box);
    MutableTensorView matrix = as_mutable(x);
    matrix.shape = strips.shape;
    matrix.strides.back() *= c0;
    matrix.data = element_address(matrix, box.strips.begin * matrix.strides.back());
    matrix.strides.push_back(x.strides.back());
    flow == Flow::encode ? copy_view(matrix, strips, context) : copy_view(strips, matrix, context);
  }
}

void clear_nz_padding(const TensorView& x, const MutableTensorView& nz, const Context& context) {
  static constexpr uint8_t kZeros[kWidestStrip * 16] = {};  // for the widest dtype
  const int64_t c0 = nz.shape.back();
  const int64_t rows = x.shape[x.rank() - 2];
  const int64_t strips = ceil_div(x.shape.back(), c0);
  // An odd row of nibbles has got its padding.
  const int64_t filled =
      round_up(x.shape.back() - (strips - 1) * c0, storage_bits(x.dtype) == 4 ? 2 : 1);
  for (const NzBox& box : {NzBox{{rows, round_up(rows, kFractalRows) - rows}, {0, strips}, {0, c0}},
                           NzBox{{0, rows}, {strips - 1, 1}, {filled, c0 - filled}}}) {
    if (box.rows.size * box.columns.size == 0) continue;
    const MutableTensorView padding = nz_box(nz, box);
    Dims strides = Dims::filled(padding.rank(), 0);
    strides.back() = 1;
    copy_view({kZeros, nz.dtype, padding.shape, strides}, padding, context);
  }
}

}  // namespace

Dims nz_shape(DType dtype, const Dims& shape, int64_t c0) {
  element_count(shape);
  const int rank = shape.size();
  if (rank < 2) fail("the NZ layout is for matrices, not shape {}", to_string(shape));
  if (c0 == 0) c0 = 256 / storage_bits(dtype);
  if (c0 < 2 || c0 > kWidestStrip || c0 % 2 != 0)
    fail("c0 must be even and from 2 to {}, not {}", kWidestStrip, c0);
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
  check_nz(x, nz);
  if (element_count(x.shape) == 0) return;
  copy_strips(x, nz, Flow::encode, context);
  clear_nz_padding(x, nz, context);
}

void from_nz(const TensorView& nz, const MutableTensorView& out, const Context& caller_context) {
  const TracedCall call(caller_context, "from_nz", nz, out);
  const Context& context = call.context();
  check_disjoint(check_output(out, "out"), check_view(nz, "nz"), "nz");
  check_nz(out, nz);
  if (element_count(out.shape) > 0) copy_strips(out, nz, Flow::decode, context);
}

}  // namespace nibblas
