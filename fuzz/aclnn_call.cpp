#include "aclnn_call.h"

#include <algorithm>

#include "nibblas/layouts.h"

namespace nibblas::fuzz {
namespace {

/// One of the same width.
DType stand_in(aclDataType dtype) {
  switch (dtype) {
    case ACL_FLOAT4_E2M1:
    case ACL_FLOAT4_E1M2:
    case ACL_HIFLOAT4: return DType::int4;
    case ACL_FLOAT16:
    case ACL_BF16: return DType::int16;
    case ACL_FLOAT:
    case ACL_INT32: return DType::int32;
    case ACL_INT64:
    case ACL_UINT64: return DType::int64;
    default: return DType::int8;
  }
}

Dims with_axes_exchanged(Dims dims, int from_back) {
  const int axis = dims.size() - from_back;
  if (from_back > 0 && axis > 0) std::swap(dims[axis - 1], dims[axis]);
  return dims;
}

}  // namespace

bool succeeded(int status) {
  if (status == 0) return true;
  require(aclGetRecentErrMsg() != nullptr, "a failure has a message");
  require(status != ACLNN_ERR_INNER && status != ACL_ERROR_INTERNAL_ERROR, aclGetRecentErrMsg());
  return false;
}

Call::~Call() {
  for (const aclTensor* tensor : tensors_) aclDestroyTensor(tensor);
  for (const auto& step : clean_up_) step();
}

aclTensor* Call::tensor(aclDataType dtype, const Dims& shape, int transposed) {
  Dims storage = with_axes_exchanged(shape, transposed);
  if (!storage.empty() && choices_.rarely()) {
    int64_t& extent = storage[choices_.between(0, storage.size() - 1)];
    extent = element_count({extent}) + choices_.between(1, 4);
  }
  const Dims strides = with_axes_exchanged(contiguous_strides(DType::uint8, storage), transposed);
  return create({dtype, shape, strides, storage});
}

aclTensor* Call::nz_tensor(aclDataType dtype, const Dims& shape, bool transposed) {
  const Dims stored = with_axes_exchanged(shape, transposed);
  return create(
      {dtype, shape, with_axes_exchanged(contiguous_strides(DType::uint8, stored), transposed),
       nz_shape(stand_in(dtype), stored, choices_.among({0, 16, 32, 2})), ACL_FORMAT_FRACTAL_NZ});
}

aclTensor* Call::integers(const std::vector<int64_t>& values, const Dims& shape) {
  return create({ACL_INT64, shape, contiguous_strides(DType::int64, shape), shape},
                {reinterpret_cast<const char*>(values.data()), sizeof(int64_t) * values.size()});
}

aclTensor* Call::usually_none() {
  return choices_.rarely() ? tensor(ACL_FLOAT, choices_.shape(0, 2)) : nullptr;
}

aclTensorList* Call::list(aclTensor* tensor) {
  if (tensor == nullptr && !choices_.rarely()) return nullptr;
  const std::vector<aclTensor*> entries(choices_.rarely() ? choices_.between(0, 2) : 1, tensor);
  if (!entries.empty()) std::erase(tensors_, tensor);
  aclTensorList* list = aclCreateTensorList(entries.data(), entries.size());
  clean_up_.emplace_back([list] { aclDestroyTensorList(list); });
  return list;
}

aclIntArray* Call::array(const Dims& values) {
  const Dims given = choices_.usually_shape(values);
  aclIntArray* array = choices_.rarely() ? nullptr : aclCreateIntArray(given.begin(), given.size());
  clean_up_.emplace_back([array] { aclDestroyIntArray(array); });
  return array;
}

aclTensor* Call::create(Description meant, const std::string& contents) {
  const int64_t count = std::clamp<int64_t>(element_count(meant.storage), 1, kMostElements);
  const int64_t size = contiguous_bytes(stand_in(meant.dtype), {count});
  void* data = nullptr;
  aclrtMalloc(&data, size, ACL_MEM_MALLOC_NORMAL_ONLY);
  clean_up_.emplace_back([data] { aclrtFree(data); });
  aclrtMemcpy(data, size, (contents + choices_.filler(size)).data(), size,
              ACL_MEMCPY_HOST_TO_DEVICE);

  int64_t offset = 0;
  while (choices_.rarely()) {
    switch (choices_.between(0, 7)) {
      case 0: return nullptr;
      case 1: data = nullptr; break;
      case 2: offset = choices_.wild_integer(); break;
      case 3: meant.dtype = static_cast<aclDataType>(choices_.between(-1, 44)); break;
      case 4: meant.format = static_cast<aclFormat>(choices_.between(-1, 55)); break;
      case 5: meant.shape = choices_.usually_shape(meant.shape); break;
      case 6: meant.storage = choices_.flip() ? Dims{} : choices_.usually_shape({}); break;
      default:
        for (int64_t& stride : meant.strides) {
          stride = choices_.among<int64_t>({stride, 0, 1, -1, choices_.wild_integer()});
        }
    }
  }
  // With strides of 0, a tensor of any size lies within its memory.
  accepts([&] { is_small_ &= element_count(meant.shape) <= kMostElements; });
  const bool has_strides = meant.strides.size() == meant.shape.size() && !choices_.rarely();
  return tensors_.emplace_back(aclCreateTensor(meant.shape.begin(), meant.shape.size(), meant.dtype,
                                               has_strides ? meant.strides.begin() : nullptr,
                                               offset, meant.format, meant.storage.begin(),
                                               meant.storage.size(), data));
}

void Call::finish(Launch launch, aclOpExecutor* executor) {
  const bool is_repeatable =
      choices_.rarely() && succeeded(aclSetAclOpExecutorRepeatable(executor));
  if (is_small_) succeeded(launch(nullptr, 0, executor, nullptr));
  require(succeeded(aclDestroyAclOpExecutor(executor)) == (is_repeatable || !is_small_),
          "an executor lives until it has run, unless it is repeatable");
  require(!succeeded(launch(nullptr, 0, executor, nullptr)), "a stale executor is refused");
}

}  // namespace nibblas::fuzz
