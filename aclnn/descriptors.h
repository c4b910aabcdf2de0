// What the opaque argument types hold. It is checked when an operator takes it, as in CANN.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "aclnn/acl_meta.h"
#include "nibblas/dtype.h"

struct aclTensor {
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  ///< Empty means row-major.
  std::vector<int64_t> storage_shape;
  int64_t offset;
  aclDataType dtype;
  aclFormat format;
  void* data;
};

struct aclTensorList {
  std::vector<const aclTensor*> tensors;
};

struct aclIntArray {
  std::vector<int64_t> values;
};

struct aclScalar {
  aclDataType dtype;
  std::vector<uint8_t> bytes;
};

namespace nibblas::aclnn {

/// Throws TypeError for a number with no counterpart. `what` names it in the error.
DType dtype_of(int64_t acl_dtype, std::string_view what);

}  // namespace nibblas::aclnn
