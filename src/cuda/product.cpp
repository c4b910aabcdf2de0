#include "cuda/product.h"

namespace nibblas::cuda {
namespace {

Aligned aligned_elements(const Matrix& matrix, int64_t depth, Stream stream) {
  const TensorView view(matrix.address(0, 0), matrix.dtype, {matrix.rows, matrix.depth},
                        {matrix.row_stride, matrix.k_stride});
  return Aligned::input(view, 1, depth, stream, matrix.bits == 4 && matrix.origin % 2 != 0);
}

template <class Byte>
FloatPlane plane_from(const Plane<Byte>& plane, int64_t row, int64_t column) {
  if (plane.data == nullptr) return {};
  return {bytes_of(plane.at(row, column)), plane.dtype, plane.row_stride, plane.column_stride};
}

}  // namespace

Product::Product(const Problem& problem, const PanelLimits& limits, Stream stream)
    : problem(problem),
      stream(stream),
      depth(round_up(std::max<int64_t>(problem.k(), 1), kDepthStep)),
      limits_(limits),
      a_(aligned_elements(problem.a.matrix, depth, stream)),
      b_(aligned_elements(problem.b.matrix, depth, stream)) {}

Rows Product::rows_of(const Matrix& matrix, const Aligned& elements, Range part) const {
  return {.codec = make_codec(matrix.dtype, matrix.format),
          .count = part.size,
          .depth = matrix.depth,
          .padded_depth = depth,
          .elements = elements.data() + part.begin * elements.stride(0),
          .pitch = elements.stride(0),
          .scales = matrix.scales,
          .scale_map = matrix.scale_map,
          .first_scale_row = matrix.first_scale_row + part.begin,
          .scale_half_stride = matrix.scale_half_stride};
}

Ending Product::ending(Range rows, Range columns) const {
  const Matrix& a = problem.a.matrix;
  const Matrix& b = problem.b.matrix;
  const Epilogue& epilogue = problem.epilogue;
  const Plane<const uint8_t> row_globals{a.globals, DType::float32, 4 * a.global_stride, 0};
  const Plane<const uint8_t> column_globals{b.globals, DType::float32, 0, 4 * b.global_stride};
  const bool gated = epilogue.activation == Activation::swiglu_oai;
  const int64_t first_output = gated ? columns.begin / 2 : columns.begin;
  return {.columns = columns.size,
          .row_globals = plane_from(row_globals, rows.begin, 0),
          .column_globals = plane_from(column_globals, 0, columns.begin),
          .bias = plane_from(epilogue.bias, rows.begin, columns.begin),
          .gated = gated,
          .residual = plane_from(epilogue.residual, rows.begin, first_output),
          .out = plane_from(epilogue.out, rows.begin, first_output)};
}

int64_t Product::panel_size(int64_t most, int bytes) const {
  const int64_t fitting = limits_.operand_bytes / (depth * bytes);
  // cuBLASLt's tiles have up to 256 rows.
  const int64_t step = fitting >= 256 ? 256 : kPanelStep;
  return std::clamp<int64_t>(round_down(fitting, step), kPanelStep, most);
}

}  // namespace nibblas::cuda
