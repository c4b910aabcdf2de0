// MXFP4 x MXFP4: survey both operands, learn how many planes each panel has, and then for each pair
// of panels fold, multiply and finish. See kernels/fold.h.

#include <vector>

#include "cuda/product.h"
#include "matmul/exact/tiers.h"

namespace nibblas::cuda {
namespace {

/// One product of digits sums this much of K.
constexpr int64_t kPartDepth = 1 << 17;
static_assert(kPartDepth * 127 * 127 <= INT32_MAX);

/// Beyond this, the total of all planes could overflow int64.
constexpr int64_t kLongestFolded = int64_t{1} << (63 - 2 * kDigitBits * kMostPlanes);

static_assert(kMostPlanes * PanelLimits().columns <= UINT16_MAX, "RowPlanes::first");

struct FoldedPanel {
  Scratch<int8_t> digits;
  int64_t rows = 0;  ///< Of all planes, padded.
  const RowPlanes* planes = nullptr;
};

class FoldedOperand {
 public:
  /// Queues the survey, which fills one of `found` for each panel.
  FoldedOperand(const Rows& rows, int64_t panel_rows, PanelPlanes* found, Stream stream)
      : element_(rows.codec.element),
        planes_(round_up(rows.count, kPanelStep), stream),
        stream_(stream) {
    const int foldable = foldable_span(largest_integer(element_));
    launch_threads(SurveySpans{{}, rows, panel_rows, foldable, planes_.get(), found},
                   rows.count * kWarp, stream);
  }

  /// The exponent of the integer 1 under scale byte 0.
  int exponent() const { return element_.unit_exponent() - kE8M0Bias; }

  FoldedPanel fold(const Rows& rows, int64_t first, const PanelPlanes& found) const {
    const int64_t used = rows.count + found.extra_rows;
    const int64_t padded = round_up(used, kPanelStep);
    const FoldedPanel panel{{padded * rows.padded_depth, stream_}, padded, planes_.get() + first};
    fill_zeros(panel.digits.get() + used * rows.padded_depth, (padded - used) * rows.padded_depth,
               stream_);
    Fold kernel{{}, rows, panel.planes, {}, panel.digits.get()};
    for (uint32_t code = 0; code < 8; ++code)
      kernel.integers[code / 4] |= integer_value(element_, code) << code % 4 * 8;
    launch_threads(kernel, rows.count * rows.padded_depth / kDepthStep, stream_);
    return panel;
  }

 private:
  Minifloat element_;
  Scratch<RowPlanes> planes_;
  Stream stream_;
};

void multiply_panels(const Product& product, const FoldedPanel& a, const FoldedPanel& b,
                     int exponent, Range rows, Range columns) {
  const auto parts = static_cast<int>(ceil_div(product.depth, kPartDepth));
  const Scratch<int32_t> sums(parts * a.rows * b.rows, product.stream);
  for (int i = 0; i < parts; ++i) {
    const Range part = Range{0, product.depth}.piece(i, kPartDepth);
    RowProduct{DType::int8, part.size}({a.digits.get() + part.begin, a.rows, product.depth},
                                       {b.digits.get() + part.begin, b.rows, product.depth},
                                       sums.get() + i * a.rows * b.rows, b.rows, product.stream);
  }
  finish(product, rows, columns,
         FoldedSums{sums.get(), b.rows, parts, a.rows * b.rows, a.planes, b.planes, exponent});
}

}  // namespace

void multiply_folded(const Product& product) {
  const Stream stream = product.stream;
  const Range all_rows{0, product.problem.m()};
  const Range all_columns{0, product.problem.n()};
  if (product.problem.k() == 0 || product.depth > kLongestFolded || is_capturing(stream))
    return multiply_in_float64(product, all_rows, all_columns);

  const int64_t height = product.panel_rows(1);
  const int64_t width = product.panel_columns(1);
  const int64_t a_panels = ceil_div(all_rows.size, height);
  std::vector<PanelPlanes> found(a_panels + ceil_div(all_columns.size, width));
  const auto on_device = Scratch<PanelPlanes>::zeros(std::ssize(found), stream);
  const FoldedOperand a(product.a(all_rows), height, on_device.get(), stream);
  const FoldedOperand b(product.b(all_columns), width, on_device.get() + a_panels, stream);
  // cuBLASLt takes its sizes from the host.
  copy_and_wait(found.data(), on_device.get(), std::ssize(found) * sizeof(PanelPlanes), stream);

  for_each_panel(all_columns, width, [&](Range columns) {
    const PanelPlanes& of_b = found[a_panels + columns.begin / width];
    if (of_b.too_wide != 0) return multiply_in_float64(product, all_rows, columns);
    const FoldedPanel right = b.fold(product.b(columns), columns.begin, of_b);
    for_each_panel(all_rows, height, [&](Range rows) {
      const PanelPlanes& of_a = found[rows.begin / height];
      if (of_a.too_wide != 0) return multiply_in_float64(product, rows, columns);
      multiply_panels(product, a.fold(product.a(rows), rows.begin, of_a), right,
                      a.exponent() + b.exponent(), rows, columns);
    });
  });
}

}  // namespace nibblas::cuda
