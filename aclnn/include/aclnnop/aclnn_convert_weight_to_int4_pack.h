#pragma once

#include "aclnn/aclnn_base.h"

/// Rounds FLOAT weights to FLOAT4_E2M1 codes. The output has that type, or is FLOAT with 8 codes in
/// each element.
NIBBLAS_ACL_API aclnnStatus aclnnConvertWeightToINT4PackGetWorkspaceSize(const aclTensor* weight,
                                                                         aclTensor* weightInt4Pack,
                                                                         uint64_t* workspaceSize,
                                                                         aclOpExecutor** executor);

NIBBLAS_ACL_API aclnnStatus aclnnConvertWeightToINT4Pack(void* workspace, uint64_t workspaceSize,
                                                         aclOpExecutor* executor,
                                                         aclrtStream stream);
