#pragma once

#include "aclnn/aclnn_base.h"

/// [M, K] x [K, N].
NIBBLAS_ACL_API aclnnStatus aclnnMmGetWorkspaceSize(const aclTensor* self, const aclTensor* mat2,
                                                    aclTensor* out, int8_t cubeMathType,
                                                    uint64_t* workspaceSize,
                                                    aclOpExecutor** executor);

NIBBLAS_ACL_API aclnnStatus aclnnMm(void* workspace, uint64_t workspaceSize,
                                    aclOpExecutor* executor, aclrtStream stream);
