// Devices, streams and memory. Device memory is host memory, and work is done when its call
// returns.
#pragma once

#include "acl/acl_base.h"

NIBBLAS_ACL_ENUM(aclrtMemcpyKind){
    ACL_MEMCPY_HOST_TO_HOST = 0,
    ACL_MEMCPY_HOST_TO_DEVICE = 1,
    ACL_MEMCPY_DEVICE_TO_HOST = 2,
    ACL_MEMCPY_DEVICE_TO_DEVICE = 3,
};
typedef enum aclrtMemcpyKind aclrtMemcpyKind;

NIBBLAS_ACL_ENUM(aclrtMemMallocPolicy){
    ACL_MEM_MALLOC_HUGE_FIRST = 0,
    ACL_MEM_MALLOC_HUGE_ONLY = 1,
    ACL_MEM_MALLOC_NORMAL_ONLY = 2,
};
typedef enum aclrtMemMallocPolicy aclrtMemMallocPolicy;

NIBBLAS_ACL_API aclError aclrtSetDevice(int32_t deviceId);
NIBBLAS_ACL_API aclError aclrtResetDevice(int32_t deviceId);
NIBBLAS_ACL_API aclError aclrtSynchronizeDevice(void);

NIBBLAS_ACL_API aclError aclrtCreateContext(aclrtContext* context, int32_t deviceId);
NIBBLAS_ACL_API aclError aclrtSetCurrentContext(aclrtContext context);
NIBBLAS_ACL_API aclError aclrtDestroyContext(aclrtContext context);

/// Wherever a stream is used, null is the default one.
NIBBLAS_ACL_API aclError aclrtCreateStream(aclrtStream* stream);
NIBBLAS_ACL_API aclError aclrtSynchronizeStream(aclrtStream stream);
NIBBLAS_ACL_API aclError aclrtDestroyStream(aclrtStream stream);

/// `size` is at least 1. The memory starts uninitialised.
NIBBLAS_ACL_API aclError aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy policy);
NIBBLAS_ACL_API aclError aclrtFree(void* devPtr);
NIBBLAS_ACL_API aclError aclrtMallocHost(void** hostPtr, size_t size);
NIBBLAS_ACL_API aclError aclrtFreeHost(void* hostPtr);

NIBBLAS_ACL_API aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count,
                                     aclrtMemcpyKind kind);
NIBBLAS_ACL_API aclError aclrtMemcpyAsync(void* dst, size_t destMax, const void* src, size_t count,
                                          aclrtMemcpyKind kind, aclrtStream stream);
NIBBLAS_ACL_API aclError aclrtMemset(void* devPtr, size_t maxCount, int32_t value, size_t count);
