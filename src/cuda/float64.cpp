// Exact sums of any pair. Every value and product is exact in float64, so only additions round. A
// second product, of the magnitudes, bounds that error, and the few sums whose float32 value it
// leaves open are computed again in wide integers.

#include "cuda/product.h"

namespace nibblas::cuda {
namespace {

struct DoublePanel {
  DoublePanel(const Rows& rows, Stream stream)
      : rows(rows),
        values(rows.count * rows.padded_depth, stream),
        magnitudes(rows.count * rows.padded_depth, stream),
        fineness(Scratch<uint32_t>::zeros(round_up(rows.count, kPanelStep), stream)) {
    launch_threads(ExpandDoubles{{}, rows, values.get(), magnitudes.get(), fineness.get()},
                   rows.count * rows.padded_depth / 8, stream);
  }

  Rows rows;
  Scratch<double> values;
  Scratch<double> magnitudes;
  Scratch<uint32_t> fineness;
};

}  // namespace

void multiply_in_float64(const Product& product, Range all_rows, Range all_columns) {
  constexpr int kBytes = 2 * sizeof(double);
  const int64_t depth = product.depth;
  for_each_panel(all_columns, product.panel_columns(kBytes), [&](Range columns) {
    const DoublePanel b(product.b(columns), product.stream);
    const int64_t pitch = round_up(columns.size, kPanelStep);
    for_each_panel(all_rows, product.panel_rows(kBytes), [&](Range rows) {
      const DoublePanel a(product.a(rows), product.stream);
      const auto multiply = [&](const Scratch<double>& left, const Scratch<double>& right) {
        const Scratch<double> sums(rows.size * pitch, product.stream);
        RowProduct{DType::float64, depth}({left.get(), rows.size, depth},
                                          {right.get(), columns.size, depth}, sums.get(), pitch,
                                          product.stream);
        return sums;
      };
      const Scratch<double> sums = multiply(a.values, b.values);
      const Scratch<double> magnitudes = multiply(a.magnitudes, b.magnitudes);
      finish(product, rows, columns,
             DoubleSums{sums.get(), magnitudes.get(), pitch, a.rows, b.rows, a.fineness.get(),
                        b.fineness.get()});
    });
  });
}

}  // namespace nibblas::cuda
