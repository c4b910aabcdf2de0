#pragma once

#include "aclnn/aclnn_base.h"

/// Quantizes along `axis`, with scales in the pairs that the MX products take.
NIBBLAS_ACL_API aclnnStatus aclnnDynamicMxQuantGetWorkspaceSize(
    const aclTensor* x, int64_t axis, char* roundModeOptional, int64_t dstType, int64_t blocksize,
    int64_t scaleAlg, const aclTensor* yOut, const aclTensor* mxscaleOut, uint64_t* workspaceSize,
    aclOpExecutor** executor);

NIBBLAS_ACL_API aclnnStatus aclnnDynamicMxQuant(void* workspace, uint64_t workspaceSize,
                                                aclOpExecutor* executor, aclrtStream stream);
