#pragma once

#include "aclnn/aclnn_base.h"

/// Converts each element to `dtype`, which is that of `out`.
NIBBLAS_ACL_API aclnnStatus aclnnCastGetWorkspaceSize(const aclTensor* self, aclDataType dtype,
                                                      aclTensor* out, uint64_t* workspaceSize,
                                                      aclOpExecutor** executor);

NIBBLAS_ACL_API aclnnStatus aclnnCast(void* workspace, uint64_t workspaceSize,
                                      aclOpExecutor* executor, aclrtStream stream);
