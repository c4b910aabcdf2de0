#include "dist/bands.h"

#include <algorithm>

#include "core/check.h"
#include "dist/job.h"
#include "dist/whole_call.h"

namespace nibblas::dist {

void state_route(Terms& terms, const Route& route) {
  if (route.storage().communicator != job_of(terms).id)
    fail("the route was made on another communicator");
  terms.same("the route", static_cast<int64_t>(route.storage().call),
             [](int64_t) { return std::string_view(); });
}

void check_count(int64_t rows, std::string_view what, int64_t wanted, std::string_view unit) {
  if (rows != wanted)
    fail("{} has {} rows, but the route has {} {} here", what, rows, wanted, unit);
}

ExpertProduct::ExpertProduct(Terms& terms, const Route& route, const RowFormat& format,
                             const Operand& b, const MutableTensorView& out, const Options& options,
                             const Outputs& outputs)
    : route_(route), b_(b), options_(options.matmul), sizes_(route.group_sizes().size()) {
  const Dims shape = shape_of(b);
  if (shape.size() != 3 || shape[0] != std::ssize(sizes_)) {
    fail("b has shape {}, but must be [{}, K, N] for this rank's experts", to_string(shape),
         sizes_.size());
  }
  outputs.check_input(b, "b");
  if (options_.bias) outputs.check_input(*options_.bias, "bias");
  const int64_t n = matmul_shape({0, format.depth}, shape.without(0), options_.activation)[1];
  check_extent(out, 1, n);
  residual_ = checked_residual(options_, route.rows(), n, out, outputs);
  options_.residual.reset();
  const Operand like = Rows::none(format).operand();
  // It checks the operands and the bias, and computes nothing.
  grouped_matmul(like, b, {sizes_}, {nullptr, out.dtype, {0, n}}, options_,
                 {.threads = 1, .isa = terms.context().isa});
  options_.tiling = checked_tiling(like, b, route.group_sizes(), options_, terms.context());
  rounds_.emplace(terms, options.rounds, route.rows(), n, format.depth);
}

Bands ExpertProduct::bands(const Window& window) const {
  const int64_t most = shard(route_.storage().experts, window.size(), 0).size();
  return {window, route_, rounds_->agreed(window, most)};
}

void ExpertProduct::multiply(const Bands& bands, int round, const Rows& a,
                             const MutableTensorView& out, const Context& context) {
  if (a.count() == 0) return;
  const Interval band = bands.experts(round);
  std::ranges::fill(sizes_, 0);
  std::ranges::copy(route_.group_sizes().subspan(band.begin, band.size()),
                    sizes_.begin() + band.begin);
  if (residual_)
    options_.residual = part_of(*residual_, {bands.received(round), {0, out.shape[1]}});
  grouped_matmul(a.operand(), b_, {sizes_}, out, options_, context);
}

}  // namespace nibblas::dist
