#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

namespace nibblas::cuda {

/// Throws DeviceError unless the call, which `what` names, succeeded.
void check(cudaError_t status, std::string_view what);

int current_device();

}  // namespace nibblas::cuda
