#include "nibblas/permute.h"

#include "core/check.h"
#include "core/views.h"
#include "formats/traced_call.h"
#include "permute/move.h"

namespace nibblas {
namespace {

Footprint shifted(const Footprint& footprint, intptr_t bytes) {
  return {footprint.begin + bytes, footprint.end + bytes};
}

}  // namespace

Dims permuted_shape(const Dims& shape, const Dims& axes) {
  if (axes.size() != shape.size()) {
    fail("axes {} must name each axis of shape {} once", to_string(axes), to_string(shape));
  }
  Dims result = shape;
  uint32_t seen = 0;
  for (int i = 0; i < axes.size(); ++i) {
    const int axis = normalize_axis(axes[i], shape.size());
    if ((seen >> axis & 1) != 0) fail("axis {} is repeated in {}", axis, to_string(axes));
    seen |= 1U << axis;
    result[i] = shape[axis];
  }
  return result;
}

void check_permute(const TensorView& x, const Dims& axes, const MutableTensorView& out) {
  const Footprint input = check_view(x, "x");
  if (out.dtype != x.dtype) {
    fail<TypeError>("out is {} but x is {}: permute does not convert", name(out.dtype),
                    name(x.dtype));
  }
  if (const Dims shape = permuted_shape(x.shape, axes); out.shape != shape) {
    fail("out has shape {}, but {} permuted by {} is {}", to_string(out.shape), to_string(x.shape),
         to_string(axes), to_string(shape));
  }
  check_disjoint(check_output(out, "out"), input, "x");
}

void permute(const TensorView& x, const Dims& axes, const MutableTensorView& out,
             const Context& caller_context) {
  const TracedCall call(caller_context, "permute", x, out);
  const Context& context = call.context();
  check_permute(x, axes, out);
  const MovePlan plan(storage_bits(x.dtype), out.shape, permuted_shape(x.strides, axes),
                      out.strides);
  move(plan, x.data, out.data, context);
}

struct PermutePlan::Storage {
  DType dtype;
  Dims shape;
  Dims axes;
  /// Relative to the pointers.
  Footprint input;
  Footprint output;
  MovePlan plan;
};

PermutePlan::PermutePlan(DType dtype, const Dims& shape, const Dims& axes)
    : PermutePlan(dtype, shape, axes, contiguous_strides(dtype, shape),
                  contiguous_strides(dtype, permuted_shape(shape, axes))) {}

PermutePlan::PermutePlan(DType dtype, const Dims& shape, const Dims& axes, const Dims& x_strides,
                         const Dims& out_strides) {
  // The checks want an address, and any will do.
  const auto address = reinterpret_cast<intptr_t>(this);
  const Dims out_shape = permuted_shape(shape, axes);
  const Footprint input = check_view({this, dtype, shape, x_strides}, "x");
  const Footprint output = check_output({this, dtype, out_shape, out_strides}, "out");
  storage_ = std::make_shared<Storage>(Storage{
      dtype, shape, axes, shifted(input, -address), shifted(output, -address),
      MovePlan(storage_bits(dtype), out_shape, permuted_shape(x_strides, axes), out_strides)});
}

void PermutePlan::run(const void* x, void* out, const Context& context) const {
  if (storage_->plan.element > 0) {
    if (x == nullptr || out == nullptr) fail("{} is a null pointer", x == nullptr ? "x" : "out");
    check_disjoint(shifted(storage_->output, reinterpret_cast<intptr_t>(out)),
                   shifted(storage_->input, reinterpret_cast<intptr_t>(x)), "x");
  }
  const TracedCall call(context, [&] {
    const TensorView view(x, storage_->dtype, storage_->shape);
    return describe_operation("permute", {view, view});
  });
  move(storage_->plan, x, out, call.context());
}

PermuteStrategy PermutePlan::strategy() const { return storage_->plan.strategy; }

std::string PermutePlan::explain() const {
  const Storage& self = *storage_;
  return std::format("{} {} by {} -> {}\n{}", name(self.dtype), to_string(self.shape),
                     to_string(self.axes), to_string(permuted_shape(self.shape, self.axes)),
                     to_string(self.plan));
}

}  // namespace nibblas
