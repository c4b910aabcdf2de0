#include "argument.h"

#include <algorithm>
#include <numeric>

#include "nibblas/copy.h"
#include "nibblas/layouts.h"
#include "nibblas/permute.h"
#include "nibblas/strides.h"

namespace nibblas::aclnn {
namespace {

constexpr int kMaxAscendRank = 8;
constexpr int64_t kLargestOffset = int64_t{1} << 52;

template <class T, class Describe>
std::string either(std::initializer_list<T> choices, Describe describe) {
  std::string text;
  for (const T& choice : choices) text.append(text.empty() ? "" : " or ").append(describe(choice));
  return text;
}

Dims dims_of(const std::vector<int64_t>& values, std::string_view name) {
  if (values.size() > kMaxAscendRank) {
    fail("{} has rank {}, and the limit is {}", name, values.size(), kMaxAscendRank);
  }
  return Dims(values);
}

/// The view's dtype, shape and strides.
Argument without_data(const aclTensor* tensor, std::string_view name) {
  check_not_null({{name, tensor}});
  const DType dtype = dtype_of(tensor->dtype, name);
  using enum DType;
  if (chip_is(ascend::Generation::ascend910b) &&
      is_among(dtype, {e2m1, e1m2, e2m3, e3m2, e4m3, e5m2, e8m0, hif4, hif4_scale, hif8})) {
    fail<TypeError>("{} is {}, which {} does not have", name, nibblas::name(dtype),
                    chosen_chip()->name);
  }
  const Dims shape = dims_of(tensor->shape, name);
  element_count(shape);
  // Unlike nibblas, CANN does not pad 4-bit rows.
  const Dims strides =
      tensor->strides.empty() ? contiguous_strides(uint8, shape) : Dims(tensor->strides);
  return {{nullptr, dtype, shape, strides}, name};
}

/// The address of the first element of a view that must lie within the tensor's memory.
void* locate(const aclTensor& tensor, const TensorView& view, std::string_view name) {
  if (element_count(view.shape) == 0) return tensor.data;
  const Reach reach = reach_of(view.shape, view.strides, name);
  const int64_t shift = std::clamp(tensor.offset, -kLargestOffset, kLargestOffset);
  const int64_t end = reach.end + shift;
  const Dims storage = dims_of(tensor.storage_shape, name);
  if (reach.begin + shift < 0 ||
      end > (storage.empty() ? kLargestOffset : std::min(element_count(storage), kLargestOffset))) {
    fail("{} has shape {}, strides {} and offset {}, which reach outside its storage of shape {}",
         name, to_string(view.shape), to_string(view.strides), tensor.offset, to_string(storage));
  }
  const int bits = storage_bits(view.dtype);
  if (tensor.offset * bits % 8 != 0) {
    fail("{} has offset {}, which is inside a byte of 4-bit elements", name, tensor.offset);
  }
  const int64_t bytes = contiguous_bytes(view.dtype, {end});
  if (const auto room = bytes_allocated_at(tensor.data); room && bytes > *room) {
    fail("{} spans {} bytes, but its allocation ends after {}", name, bytes, *room);
  }
  if (tensor.data == nullptr) return nullptr;
  return static_cast<uint8_t*>(tensor.data) + tensor.offset * bits / 8;
}

}  // namespace

bool Argument::is_transposed() const {
  return rank() >= 2 && strides[rank() - 2] > 0 && strides[rank() - 2] < strides.back();
}

void Argument::check_dtype(DTypes allowed) const {
  if (is_among(dtype, allowed)) return;
  fail<TypeError>("{} is {}, but must be {}", name, nibblas::name(dtype),
                  either(allowed, [](DType choice) { return nibblas::name(choice); }));
}

void Argument::check_rank(int least, int most) const {
  if (rank() >= least && rank() <= most) return;
  fail("{} has shape {}, but its rank must be {}", name, to_string(shape),
       least == most ? std::to_string(least) : std::format("from {} to {}", least, most));
}

void Argument::check_shape(std::initializer_list<Dims> allowed) const {
  if (is_among(shape, allowed)) return;
  fail("{} has shape {}, but must have shape {}", name, to_string(shape),
       either(allowed, [](const Dims& choice) { return to_string(choice); }));
}

void Argument::check_not_empty() const {
  if (is_empty()) fail("{} has shape {}, but must not be empty", name, to_string(shape));
}

void Argument::check_pairs() const {
  if (storage_bits(dtype) != 4 || is_empty()) return;
  int inner_axes = 0;
  bool whole_bytes = true;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == 1) continue;
    inner_axes += strides[axis] == 1 ? 1 : 0;
    whole_bytes &= (strides[axis] == 1 ? shape[axis] : strides[axis]) % 2 == 0;
  }
  const bool rows_of_one = rank() > 0 && shape.back() == 1 && strides.back() == 1;
  if (inner_axes == 1 && whole_bytes && !rows_of_one) return;
  fail(
      "{} has shape {} and strides {}, but 4-bit elements need an even extent along the axis of "
      "stride 1, and even strides along the others",
      name, to_string(shape), to_string(strides));
}

Argument input(const aclTensor* tensor, std::string_view name) {
  Argument argument = without_data(tensor, name);
  if (!is_among(tensor->format,
                {ACL_FORMAT_ND, ACL_FORMAT_NC, ACL_FORMAT_NCL, ACL_FORMAT_NCHW, ACL_FORMAT_NHWC,
                 ACL_FORMAT_HWCN, ACL_FORMAT_NCDHW, ACL_FORMAT_NDHWC})) {
    fail("{} has format {}, but must be ND", name, static_cast<int>(tensor->format));
  }
  argument.data = locate(*tensor, argument, name);
  return argument;
}

Argument output(const aclTensor* tensor, std::string_view name) {
  const Argument argument = input(tensor, name);
  check_distinct_elements(argument.shape, argument.strides, name);
  argument.check_pairs();
  return argument;
}

bool is_nz(aclFormat format) {
  return format == ACL_FORMAT_FRACTAL_NZ ||
         (format >= ACL_FORMAT_FRACTAL_NZ_C0_16 && format <= ACL_FORMAT_FRACTAL_NZ_C0_8);
}

NzArgument nz_argument(const aclTensor* tensor, std::string_view name) {
  const Argument matrices = without_data(tensor, name);
  if (!is_nz(tensor->format)) {
    fail("{} has format {}, but must be NZ", name, static_cast<int>(tensor->format));
  }
  matrices.check_rank(2, 6);
  matrices.check_not_empty();
  matrices.check_pairs();
  const Argument stored = matrices.transposed_if(matrices.is_transposed());
  const Dims whole = contiguous_strides(DType::uint8, stored.shape);
  for (int axis = 0; axis < stored.rank(); ++axis) {
    if (tensor->offset != 0 || (stored.shape[axis] > 1 && stored.strides[axis] != whole[axis]))
      fail("{} is NZ, so its view must be the whole tensor or its transpose", name);
  }
  const Dims storage = dims_of(tensor->storage_shape, name);
  const bool has_c0 = storage.size() == stored.rank() + 2;
  const Dims expected = nz_shape(stored.dtype, stored.shape, has_c0 ? storage.back() : 0);
  if (storage != expected) {
    fail("{} has storage shape {}, but the NZ form of shape {} has shape {}", name,
         to_string(storage), to_string(stored.shape), to_string(expected));
  }
  MutableTensorView fractals(nullptr, stored.dtype, storage);
  fractals.data = locate(*tensor, fractals, name);
  return {matrices, fractals};
}

Argument unpacked(const NzArgument& nz, Steps& steps) {
  const Argument& matrices = nz.matrices;
  const bool transposed = matrices.is_transposed();
  const Dims shape = matrices.transposed_if(transposed).shape;
  const int strips = shape.size() - 2;

  // Fractals are [..., strips, rows, C0]. With whole strips in its rows, the scratch takes them in
  // one permute, which is several times as fast as from_nz().
  TensorView from = nz.fractals;
  from.shape = from.shape.without(strips + 1);
  from.strides = from.strides.without(strips + 1);
  from.shape[strips + 1] = shape[strips];
  Dims axes = from.shape;
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[strips], axes[strips + 1]);
  const Tensor scratch(from.dtype, permuted_shape(from.shape, axes));
  steps.push_back([=] { permute(from, axes, scratch); });
  const MutableTensorView rows(scratch.data, from.dtype, shape,
                               scratch.strides.without(strips + 1));
  return Argument{rows, matrices.name}.transposed_if(transposed);
}

Argument converted(const Argument& argument, DType dtype, Steps& steps) {
  const Tensor scratch(dtype, argument.shape);
  steps.push_back([argument, scratch] { copy(argument, scratch); });
  return {scratch, argument.name};
}

Argument as_codes(Argument weight) {
  if (weight.dtype != DType::float32 || weight.rank() == 0 || weight.is_empty()) return weight;
  const int inner = weight.rank() - (weight.is_transposed() ? 2 : 1);
  if (weight.strides[inner] != 1)
    fail("{} holds packed codes, so it needs a stride of 1", weight.name);
  weight.dtype = DType::e2m1;
  weight.shape[inner] *= 8;
  for (int axis = 0; axis < weight.rank(); ++axis) {
    if (axis != inner)
      weight.strides[axis] = std::clamp(weight.strides[axis], -kLargestOffset, kLargestOffset) * 8;
  }
  return weight;
}

bool is_given(const aclTensor* tensor) {
  return tensor != nullptr && std::count(tensor->shape.begin(), tensor->shape.end(), 0) == 0;
}

}  // namespace nibblas::aclnn
