#pragma once

#include "aclnn/aclnn_base.h"

/// Copies `self` so that axis i of `out` is its axis `dims[i]`.
NIBBLAS_ACL_API aclnnStatus aclnnPermuteGetWorkspaceSize(const aclTensor* self,
                                                         const aclIntArray* dims, aclTensor* out,
                                                         uint64_t* workspaceSize,
                                                         aclOpExecutor** executor);

NIBBLAS_ACL_API aclnnStatus aclnnPermute(void* workspace, uint64_t workspaceSize,
                                         aclOpExecutor* executor, aclrtStream stream);
