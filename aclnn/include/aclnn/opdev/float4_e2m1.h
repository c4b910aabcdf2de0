#pragma once

#include "acl/acl_base.h"

NIBBLAS_ACL_API uint8_t nibblasFloatToE2M1(float value);
NIBBLAS_ACL_API float nibblasE2M1ToFloat(uint8_t code);

#ifdef __cplusplus
namespace op {

/// One FLOAT4_E2M1 element. Conversion rounds ties to even, and saturates.
struct Float4E2M1 {
  uint8_t value = 0;  ///< The code, in the low 4 bits.

  Float4E2M1() {}
  Float4E2M1(float x) : value(nibblasFloatToE2M1(x)) {}
  operator float() const { return nibblasE2M1ToFloat(value); }
};

}  // namespace op
#endif
