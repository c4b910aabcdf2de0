// The runtime and an executor's life, from C. It includes every header, to show that they are C.

#include <string.h>

#include "acl/acl.h"
#include "aclnn/opdev/float4_e2m1.h"
#include "aclnnop/aclnn_batch_matmul.h"
#include "aclnnop/aclnn_cast.h"
#include "aclnnop/aclnn_convert_weight_to_int4_pack.h"
#include "aclnnop/aclnn_dynamic_mx_quant.h"
#include "aclnnop/aclnn_dynamic_mx_quant_v2.h"
#include "aclnnop/aclnn_dynamic_mx_quant_v3.h"
#include "aclnnop/aclnn_grouped_matmul_v5.h"
#include "aclnnop/aclnn_matmul.h"
#include "aclnnop/aclnn_mm.h"
#include "aclnnop/aclnn_npu_format_cast.h"
#include "aclnnop/aclnn_permute.h"
#include "aclnnop/aclnn_quant_matmul_v5.h"
#include "aclnnop/aclnn_quant_matmul_weight_nz.h"
#include "aclnnop/aclnn_trans_quant_param_v2.h"
#include "aclnnop/aclnn_weight_quant_batch_matmul_v2.h"

#define CHECK(condition) check(condition, __LINE__)
#define OK(call) CHECK((call) == 0)
#define FAILS(call, status, text) CHECK((call) == (status) && strstr(aclGetRecentErrMsg(), text))

static void check(bool passed, int line) {
  if (passed) return;
  const char* message = aclGetRecentErrMsg();
  printf("line %d failed; the last error was: %s\n", line, message ? message : "none");
  exit(1);
}

static void test_devices_and_streams(void) {
  aclrtContext context;
  aclrtStream stream;
  FAILS(aclInit(NULL), 100002, "aclInit: it was already called");
  FAILS(aclrtSetDevice(-1), 100000, "deviceId is -1");
  FAILS(aclrtResetDevice(-1), 100000, "deviceId is -1");
  FAILS(aclrtCreateContext(NULL, 0), 100000, "context is a null pointer");
  FAILS(aclrtCreateStream(NULL), 100000, "stream is a null pointer");
  OK(aclrtCreateContext(&context, 0));
  OK(aclrtSetCurrentContext(context));
  OK(aclrtCreateStream(&stream));
  OK(aclrtSynchronizeStream(stream));
  OK(aclrtSynchronizeStream(NULL));
  OK(aclrtSynchronizeDevice());
  FAILS(aclrtDestroyStream(context), 100000, "the stream was never created");
  OK(aclrtDestroyStream(stream));
  OK(aclrtDestroyContext(context));
  FAILS(aclrtDestroyStream(stream), 100000, "already freed");
  FAILS(aclrtSynchronizeStream(stream), 100000, "already freed");
  FAILS(aclrtMemcpyAsync(NULL, 0, NULL, 0, ACL_MEMCPY_HOST_TO_HOST, stream), 100000,
        "already freed");
  FAILS(aclrtSetCurrentContext(context), 100000, "already freed");
  FAILS(aclrtDestroyContext(context), 100000, "already freed");
}

static void test_memory(void) {
  void* device;
  void* host;
  char text[9] = "";
  FAILS(aclrtMalloc(&device, 0, ACL_MEM_MALLOC_HUGE_FIRST), 100000, "size is 0");
  FAILS(aclrtMalloc(NULL, 8, ACL_MEM_MALLOC_HUGE_FIRST), 100000, "devPtr is a null pointer");
  FAILS(aclrtMalloc(&device, SIZE_MAX, ACL_MEM_MALLOC_HUGE_FIRST), 200000, "out of memory");
  FAILS(aclrtMallocHost(NULL, 8), 100000, "hostPtr is a null pointer");
  OK(aclrtMalloc(&device, 8, ACL_MEM_MALLOC_NORMAL_ONLY));
  OK(aclrtMallocHost(&host, 8));
  char* middle = (char*)device + 5;

  OK(aclrtMemset(device, 8, '-', 8));
  OK(aclrtMemcpy(middle, 3, "abcd", 3, ACL_MEMCPY_HOST_TO_DEVICE));
  FAILS(aclrtMemcpy(middle, 4, "wxyz", 4, ACL_MEMCPY_HOST_TO_DEVICE), 100000, "dst is 3 bytes");
  FAILS(aclrtMemcpy(text, 9, device, 9, ACL_MEMCPY_DEVICE_TO_HOST), 100000, "src is 8 bytes");
  FAILS(aclrtMemcpy(device, 2, "xyz", 3, ACL_MEMCPY_HOST_TO_DEVICE), 100000, "destMax is 2");
  FAILS(aclrtMemcpy(device, 8, NULL, 3, ACL_MEMCPY_HOST_TO_DEVICE), 100000, "src is a null");
  FAILS(aclrtMemcpy(device, 8, "xyz", 3, (aclrtMemcpyKind)99), 100000, "not an aclrtMemcpyKind");
  FAILS(aclrtMemset(device, 2, 0, 3), 100000, "maxCount is 2");
  FAILS(aclrtMemset(middle, 4, 0, 4), 100000, "devPtr is 3 bytes");
  OK(aclrtMemcpy(NULL, 0, NULL, 0, ACL_MEMCPY_DEVICE_TO_DEVICE));
  OK(aclrtMemcpyAsync(host, 8, device, 8, ACL_MEMCPY_DEVICE_TO_HOST, NULL));
  CHECK(memcmp(host, "-----abc", 8) == 0);

  FAILS(aclrtFree(host), 100000, "is not from aclrtMalloc,");
  FAILS(aclrtFreeHost(device), 100000, "is not from aclrtMallocHost");
  FAILS(aclrtFree(middle), 100000, "is not from");
  FAILS(aclrtFree(NULL), 100000, "is not from");
  OK(aclrtFree(device));
  OK(aclrtFreeHost(host));
  FAILS(aclrtFree(device), 100000, "already freed");
}

static aclTensor* floats(int64_t rows, int64_t columns, void* data) {
  const int64_t shape[] = {rows, columns};
  return aclCreateTensor(shape, 2, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, shape, 2, data);
}

static void test_descriptors(void) {
  float value = 1;
  aclScalar* scalar = aclCreateScalar(&value, ACL_FLOAT);
  CHECK(scalar != NULL);
  OK(aclDestroyScalar(scalar));
  FAILS(aclCreateScalar(NULL, ACL_FLOAT), NULL, "value is a null pointer");
  FAILS(aclCreateScalar(&value, ACL_STRING), NULL, "aclDataType 13");
  FAILS(aclCreateIntArray(NULL, 1), NULL, "value is a null pointer");
  FAILS(aclCreateTensorList(NULL, 1), NULL, "value is a null pointer");
  FAILS(aclCreateTensor(NULL, 1, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, NULL, 0, NULL), NULL,
        "viewDims");

  const aclTensor* twice = floats(1, 1, &value);
  const aclTensor* tensors[] = {twice, NULL, floats(1, 1, &value), twice};
  FAILS(aclCreateTensorList(tensors, UINT64_MAX), NULL, "cannot have");
  OK(aclDestroyTensorList(aclCreateTensorList(tensors, 4)));
  OK(aclDestroyTensor(NULL) | aclDestroyTensorList(NULL) | aclDestroyIntArray(NULL) |
     aclDestroyScalar(NULL) | aclDestroyAclOpExecutor(NULL));

  CHECK(aclFloat16ToFloat(0xC100) == -2.5F && aclFloatToFloat16(-2.5F) == 0xC100);
}

/// The executor must outlive the descriptors, which are destroyed here.
static aclnnStatus plan_transpose(int64_t rows, void* from, void* to, aclOpExecutor** executor) {
  const int64_t order[] = {1, 0};
  aclIntArray* dims = aclCreateIntArray(order, 2);
  aclTensor* self = floats(rows, 2, from);
  aclTensor* out = floats(2, rows, to);
  uint64_t size = 1;
  const aclnnStatus status = aclnnPermuteGetWorkspaceSize(self, dims, out, &size, executor);
  CHECK(size == 0 || executor == NULL);
  OK(aclDestroyTensor(self) | aclDestroyTensor(out) | aclDestroyIntArray(dims));
  return status;
}

static void test_executors(void) {
  float x[] = {1, 2, 3, 4, 5, 6};
  const float expected[] = {1, 3, 5, 2, 4, 6};
  void* y;
  aclOpExecutor* executor;
  aclrtStream stream;
  OK(aclrtMalloc(&y, sizeof x, ACL_MEM_MALLOC_HUGE_FIRST));
  OK(aclrtCreateStream(&stream));

  FAILS(plan_transpose(3, x, y, NULL), 161001, "executor is a null pointer");
  FAILS(aclnnPermuteGetWorkspaceSize(NULL, NULL, NULL, NULL, &executor), 161001, "workspaceSize");
  FAILS(plan_transpose(4, x, y, &executor), 161002, "out spans 32 bytes");
  FAILS(aclnnPermute(NULL, 0, executor, stream), 161001, "aclnnPermute: executor is a null");
  FAILS(aclSetAclOpExecutorRepeatable(executor), 161001, "executor is a null");

  OK(plan_transpose(3, x, y, &executor));
  OK(aclnnPermute(NULL, 0, executor, stream));
  CHECK(memcmp(y, expected, sizeof x) == 0);
  FAILS(aclnnPermute(NULL, 0, executor, stream), 161002, "already freed");

  OK(plan_transpose(3, x, y, &executor));
  OK(aclSetAclOpExecutorRepeatable(executor));
  for (x[0] = 7; x[0] < 9; ++x[0]) {
    OK(aclnnPermute(NULL, 0, executor, stream));
    CHECK(*(float*)y == x[0]);
  }
  OK(aclrtDestroyStream(stream));
  FAILS(aclnnPermute(NULL, 0, executor, stream), 161002, "the stream");
  OK(aclDestroyAclOpExecutor(executor));
  FAILS(aclDestroyAclOpExecutor(executor), 161002, "already freed");

  OK(plan_transpose(3, NULL, y, &executor));
  FAILS(aclnnPermute(NULL, 0, executor, NULL), 161002, "null pointer");
  OK(plan_transpose(3, y, y, &executor));
  FAILS(aclnnPermute(NULL, 0, executor, NULL), 161002, "overlaps");

  OK(plan_transpose(3, x, y, &executor));
  OK(aclrtFree(y));
  OK(aclFinalize());
  FAILS(aclDestroyAclOpExecutor(executor), 161002, "already freed");
  OK(aclInit(NULL));
}

int main(void) {
  CHECK(aclGetRecentErrMsg() == NULL);
  OK(aclInit(NULL));
  OK(aclrtSetDevice(0));
  test_devices_and_streams();
  test_memory();
  test_descriptors();
  test_executors();
  OK(aclrtResetDevice(0));
  OK(aclFinalize());
  return 0;
}
