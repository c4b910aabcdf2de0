// The arguments of operators. Each aclCreate function copies the arrays that it is given, and
// returns null on failure. Each aclDestroy function takes null.
#pragma once

#include "acl/acl_base.h"

typedef int32_t aclnnStatus;
typedef struct aclTensor aclTensor;
typedef struct aclTensorList aclTensorList;
typedef struct aclIntArray aclIntArray;
typedef struct aclScalar aclScalar;
typedef struct aclOpExecutor aclOpExecutor;

/// Describes memory that the caller keeps. Extents, strides and the offset count elements, 4-bit
/// ones too. Null strides mean row-major.
NIBBLAS_ACL_API aclTensor* aclCreateTensor(const int64_t* viewDims, uint64_t viewDimsNum,
                                           aclDataType dataType, const int64_t* stride,
                                           int64_t offset, aclFormat format,
                                           const int64_t* storageDims, uint64_t storageDimsNum,
                                           void* tensorData);
NIBBLAS_ACL_API aclnnStatus aclDestroyTensor(const aclTensor* tensor);

/// The list owns the tensors: destroying it destroys them.
NIBBLAS_ACL_API aclTensorList* aclCreateTensorList(const aclTensor* const* value, uint64_t size);
NIBBLAS_ACL_API aclnnStatus aclDestroyTensorList(const aclTensorList* list);

NIBBLAS_ACL_API aclIntArray* aclCreateIntArray(const int64_t* value, uint64_t size);
NIBBLAS_ACL_API aclnnStatus aclDestroyIntArray(const aclIntArray* array);

NIBBLAS_ACL_API aclScalar* aclCreateScalar(void* value, aclDataType dataType);
NIBBLAS_ACL_API aclnnStatus aclDestroyScalar(const aclScalar* scalar);

/// An operator's second phase frees its executor, unless it has been made repeatable.
NIBBLAS_ACL_API aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor);
NIBBLAS_ACL_API aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor);
