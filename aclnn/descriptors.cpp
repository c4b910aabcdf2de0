#include "descriptors.h"

#include <algorithm>

#include "boundary.h"
#include "nibblas/tensor.h"

namespace nibblas::aclnn {
namespace {

constexpr std::pair<aclDataType, DType> kDTypes[] = {
    {ACL_FLOAT, DType::float32},
    {ACL_FLOAT16, DType::float16},
    {ACL_BF16, DType::bfloat16},
    {ACL_DOUBLE, DType::float64},
    {ACL_FLOAT4_E2M1, DType::e2m1},
    {ACL_FLOAT4_E1M2, DType::e1m2},
    {ACL_FLOAT6_E2M3, DType::e2m3},
    {ACL_FLOAT6_E3M2, DType::e3m2},
    {ACL_FLOAT8_E4M3FN, DType::e4m3},
    {ACL_FLOAT8_E5M2, DType::e5m2},
    {ACL_FLOAT8_E8M0, DType::e8m0},
    {ACL_HIFLOAT4, DType::hif4},
    {ACL_HIFLOAT4_SCALE, DType::hif4_scale},
    {ACL_HIFLOAT8, DType::hif8},
    {ACL_INT4, DType::int4},
    {ACL_INT8, DType::int8},
    {ACL_INT16, DType::int16},
    {ACL_INT32, DType::int32},
    {ACL_INT64, DType::int64},
    {ACL_UINT8, DType::uint8},
    {ACL_UINT16, DType::uint16},
    {ACL_UINT32, DType::uint32},
    {ACL_UINT64, DType::uint64},
    {ACL_BOOL, DType::boolean},
    {ACL_COMPLEX64, DType::complex64},
    {ACL_COMPLEX128, DType::complex128},
};

template <class T>
std::vector<T> copy_of(std::string_view name, const T* values, uint64_t count) {
  if (count == 0) return {};
  check_not_null({{name, values}});
  if (count > INT32_MAX) fail("{} cannot have {} entries", name, count);
  return {values, values + count};
}

/// A new copy of what `make` returns, or null if it throws.
template <class Make>
auto create(const char* function, Make make) {
  decltype(make())* created = nullptr;
  guard(function, kOperator, [&] { created = new auto(make()); });
  return created;
}

}  // namespace

DType dtype_of(int64_t acl_dtype, std::string_view what) {
  for (const auto& [number, dtype] : kDTypes) {
    if (number == acl_dtype) return dtype;
  }
  fail<TypeError>("{}: aclDataType {} is not supported", what, acl_dtype);
}

}  // namespace nibblas::aclnn

using namespace nibblas;
using namespace nibblas::aclnn;

aclTensor* aclCreateTensor(const int64_t* viewDims, uint64_t viewDimsNum, aclDataType dataType,
                           const int64_t* stride, int64_t offset, aclFormat format,
                           const int64_t* storageDims, uint64_t storageDimsNum, void* tensorData) {
  return create(__func__, [&] {
    return aclTensor{copy_of("viewDims", viewDims, viewDimsNum),
                     copy_of("stride", stride, stride == nullptr ? 0 : viewDimsNum),
                     copy_of("storageDims", storageDims, storageDimsNum),
                     offset,
                     dataType,
                     format,
                     tensorData};
  });
}

aclnnStatus aclDestroyTensor(const aclTensor* tensor) {
  delete tensor;
  return ACLNN_SUCCESS;
}

aclTensorList* aclCreateTensorList(const aclTensor* const* value, uint64_t size) {
  return create(__func__, [&] { return aclTensorList{copy_of("value", value, size)}; });
}

aclnnStatus aclDestroyTensorList(const aclTensorList* list) {
  if (list == nullptr) return ACLNN_SUCCESS;
  const auto& tensors = list->tensors;
  for (auto tensor = tensors.begin(); tensor != tensors.end(); ++tensor) {
    const bool appears_again = std::find(tensor + 1, tensors.end(), *tensor) != tensors.end();
    if (!appears_again) delete *tensor;
  }
  delete list;
  return ACLNN_SUCCESS;
}

aclIntArray* aclCreateIntArray(const int64_t* value, uint64_t size) {
  return create(__func__, [&] { return aclIntArray{copy_of("value", value, size)}; });
}

aclnnStatus aclDestroyIntArray(const aclIntArray* array) {
  delete array;
  return ACLNN_SUCCESS;
}

aclScalar* aclCreateScalar(void* value, aclDataType dataType) {
  return create(__func__, [&] {
    const int64_t bytes = contiguous_bytes(dtype_of(dataType, "dataType"), {1});
    return aclScalar{dataType, copy_of("value", static_cast<const uint8_t*>(value), bytes)};
  });
}

aclnnStatus aclDestroyScalar(const aclScalar* scalar) {
  delete scalar;
  return ACLNN_SUCCESS;
}
