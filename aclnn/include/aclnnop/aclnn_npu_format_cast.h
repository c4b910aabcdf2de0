#pragma once

#include "aclnn/aclnn_base.h"

/// The storage shape and format for `dstTensor`. `additionalDtype` is the type of the matmul's
/// other operand, or -1 for that of `srcTensor`. The caller frees `*dstShape` with delete[].
NIBBLAS_ACL_API aclnnStatus aclnnNpuFormatCastCalculateSizeAndFormat(
    const aclTensor* srcTensor, int dstFormat, int additionalDtype, int64_t** dstShape,
    uint64_t* dstShapeSize, int* actualFormat);

/// Copies an ND tensor to an NZ one, or back.
NIBBLAS_ACL_API aclnnStatus aclnnNpuFormatCastGetWorkspaceSize(const aclTensor* srcTensor,
                                                               aclTensor* dstTensor,
                                                               uint64_t* workspaceSize,
                                                               aclOpExecutor** executor);

NIBBLAS_ACL_API aclnnStatus aclnnNpuFormatCast(void* workspace, uint64_t workspaceSize,
                                               aclOpExecutor* executor, aclrtStream stream);
