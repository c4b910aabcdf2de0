#pragma once

#include "aclnn/aclnn_base.h"

/// NumPy's matmul, at ranks 1 to 6.
NIBBLAS_ACL_API aclnnStatus aclnnMatmulGetWorkspaceSize(const aclTensor* self,
                                                        const aclTensor* mat2, aclTensor* out,
                                                        int8_t cubeMathType,
                                                        uint64_t* workspaceSize,
                                                        aclOpExecutor** executor);

NIBBLAS_ACL_API aclnnStatus aclnnMatmul(void* workspace, uint64_t workspaceSize,
                                        aclOpExecutor* executor, aclrtStream stream);
