#pragma once

#include "aclnn/aclnn_base.h"

/// [B, M, K] x [B, K, N]. Either B may be 1.
NIBBLAS_ACL_API aclnnStatus aclnnBatchMatMulGetWorkspaceSize(const aclTensor* self,
                                                             const aclTensor* mat2, aclTensor* out,
                                                             int8_t cubeMathType,
                                                             uint64_t* workspaceSize,
                                                             aclOpExecutor** executor);

NIBBLAS_ACL_API aclnnStatus aclnnBatchMatMul(void* workspace, uint64_t workspaceSize,
                                             aclOpExecutor* executor, aclrtStream stream);
