#pragma once

#include <functional>
#include <vector>

#include "acl/acl.h"
#include "aclnn/aclnn_base.h"
#include "support.h"

namespace nibblas::fuzz {

/// Any failure must have a cause, and must not be an internal fault.
bool succeeded(int status);

/// The arguments of one operator call. Each is what the caller asks for, unless the fuzzer spoils
/// it. Its memory always comes from aclrtMalloc, so that nibblas can see through any description.
class Call {
 public:
  using Launch = aclnnStatus (*)(void*, uint64_t, aclOpExecutor*, aclrtStream);

  explicit Call(Choices& choices) : choices_(choices) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  /// If `transposed` is not 0, memory has the axes -transposed and -transposed - 1 exchanged.
  aclTensor* tensor(aclDataType dtype, const Dims& shape, int transposed = 0);
  aclTensor* nz_tensor(aclDataType dtype, const Dims& shape, bool transposed);
  aclTensor* integers(const std::vector<int64_t>& values, const Dims& shape);
  aclTensor* usually_none();
  aclTensorList* list(aclTensor* tensor);
  aclIntArray* array(const Dims& values);

  /// Runs both phases. The first gets `arguments`, the workspace's size and the executor.
  template <class Prepare, class... Arguments>
  void run(Prepare prepare, Launch launch, Arguments... arguments) {
    uint64_t workspace = 0;
    aclOpExecutor* executor = nullptr;
    if (succeeded(prepare(arguments..., &workspace, &executor))) finish(launch, executor);
  }

 private:
  struct Description {
    aclDataType dtype;
    Dims shape;
    Dims strides;
    Dims storage;
    aclFormat format = ACL_FORMAT_ND;
  };

  aclTensor* create(Description meant, const std::string& contents = {});
  void finish(Launch launch, aclOpExecutor* executor);

  Choices& choices_;
  std::vector<aclTensor*> tensors_;
  std::vector<std::function<void()>> clean_up_;
  bool is_small_ = true;
};

}  // namespace nibblas::fuzz
