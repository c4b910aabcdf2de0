// Products under rule 2. Operands are widened to a type that holds both, and never narrowed.

#include "cuda/kernels/few_rows.h"
#include "cuda/product.h"

namespace nibblas::cuda {
namespace {

/// How many bfloat16 it takes to add up to any value of this type.
int bfloat16_terms(DType dtype) {
  return dtype == DType::float32 ? 3 : dtype == DType::float16 ? 2 : 1;
}

DType common_type(DType a, DType b) {
  if (a == DType::float16 && b == DType::float16) return DType::float16;
  return bfloat16_terms(a) == 1 && bfloat16_terms(b) == 1 ? DType::bfloat16 : DType::float32;
}

/// Rows in `dtype`: where they lie if they have it already, and otherwise in the workspace.
class FloatPanel {
 public:
  FloatPanel(const Rows& rows, DType dtype, int terms, bool surveys, Stream stream)
      : rows(rows), data(rows.elements), pitch(rows.pitch), bytes_(storage_bits(dtype) / 8) {
    if (surveys) extreme = Scratch<uint32_t>::zeros(round_up(rows.count, kPanelStep), stream);
    if (rows.codec.dtype != dtype) {
      pitch = rows.padded_depth * bytes_;
      expanded_ = {terms * rows.count * pitch, stream};
      data = expanded_.get();
    } else if (!surveys) {
      return;
    }
    launch_threads(Expand{{}, rows, dtype, terms, expanded_.get(), extreme.get()},
                   rows.count * rows.padded_depth / 8, stream);
  }

  RowProduct::Side side() const { return {data, rows.count, pitch / bytes_}; }

  Rows rows;
  const uint8_t* data;
  int64_t pitch;  ///< In bytes.
  Scratch<uint32_t> extreme;

 private:
  int bytes_;
  Scratch<uint8_t> expanded_;
};

template <DType kScale>
void launch_few_rows(const FewRowsArguments& arguments, Stream stream) {
  const int64_t blocks = ceil_div(arguments.b.count, FewRowsArguments::kColumns);
  if (arguments.terms == 1 && arguments.a.count <= 8)
    return launch(FewRows<kScale, true>{arguments}, blocks, stream);
  launch(FewRows<kScale, false>{arguments}, blocks, stream);
}

void multiply_few_rows(const Product& product, Range rows, Range columns) {
  const DType dtype = product.problem.a.matrix.dtype;
  const int terms = bfloat16_terms(dtype);
  // Each block would repeat the survey, so it does so only where that costs less than a launch.
  const bool surveys = dtype != DType::bfloat16 || rows.size > 2;
  const FloatPanel a(product.a(rows), DType::bfloat16, terms, surveys, product.stream);
  const FewRowsArguments arguments{
      {},      a.rows, product.b(columns), a.data,
      a.pitch, terms,  a.extreme.get(),    product.ending(rows, columns)};
  switch (arguments.b.codec.scale_dtype) {
    case DType::e8m0: return launch_few_rows<DType::e8m0>(arguments, product.stream);
    case DType::e4m3: return launch_few_rows<DType::e4m3>(arguments, product.stream);
    default: return launch_few_rows<DType::hif4_scale>(arguments, product.stream);
  }
}

}  // namespace

void multiply_bounded(const Product& product) {
  const Matrix& left = product.problem.a.matrix;
  const Matrix& right = product.problem.b.matrix;
  if (left.rows <= kFewRows && right.bits == 4)
    return multiply_few_rows(product, {0, left.rows}, {0, right.rows});

  const DType dtype = common_type(left.dtype, right.dtype);
  const int bytes = storage_bits(dtype) / 8;
  const bool surveys = left.format != nullptr || right.format != nullptr;
  for_each_panel({0, right.rows}, product.panel_columns(bytes), [&](Range columns) {
    const FloatPanel b(product.b(columns), dtype, 1, surveys, product.stream);
    const int64_t pitch = round_up(columns.size, kPanelStep);
    for_each_panel({0, left.rows}, product.panel_rows(bytes), [&](Range rows) {
      const FloatPanel a(product.a(rows), dtype, 1, surveys, product.stream);
      const Scratch<float> sums(rows.size * pitch, product.stream);
      RowProduct{dtype, product.depth}(a.side(), b.side(), sums.get(), pitch, product.stream);
      finish(product, rows, columns,
             BoundedSums{sums.get(), pitch, a.rows, b.rows, a.extreme.get(), b.extreme.get()});
    });
  });
}

}  // namespace nibblas::cuda
