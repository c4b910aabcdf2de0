#pragma once

#include "aclnn/aclnn_base.h"

/// As aclnnDynamicMxQuantV2. With `scaleAlg` 1, a non-zero block's largest magnitude counts as at
/// least `maxLowBound`.
NIBBLAS_ACL_API aclnnStatus aclnnDynamicMxQuantV3GetWorkspaceSize(
    const aclTensor* x, int64_t axis, char* roundModeOptional, int64_t dstType, int64_t blocksize,
    int64_t scaleAlg, double dstTypeMax, double maxLowBound, const aclTensor* yOut,
    const aclTensor* mxscaleOut, uint64_t* workspaceSize, aclOpExecutor** executor);

NIBBLAS_ACL_API aclnnStatus aclnnDynamicMxQuantV3(void* workspace, uint64_t workspaceSize,
                                                  aclOpExecutor* executor, aclrtStream stream);
