#pragma once

#include "aclnn/aclnn_base.h"

/// Turns FLOAT scales into the 64-bit words that aclnnQuantMatmulV5 takes as `yScale`. `offset`
/// may be null.
NIBBLAS_ACL_API aclnnStatus aclnnTransQuantParamV2GetWorkspaceSize(const aclTensor* scale,
                                                                   const aclTensor* offset,
                                                                   const aclTensor* out,
                                                                   uint64_t* workspaceSize,
                                                                   aclOpExecutor** executor);

NIBBLAS_ACL_API aclnnStatus aclnnTransQuantParamV2(void* workspace, uint64_t workspaceSize,
                                                   aclOpExecutor* executor, aclrtStream stream);
