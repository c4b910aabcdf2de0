#pragma once

#include <map>
#include <mutex>

#include "cuda/runtime/status.h"

namespace nibblas::cuda {

/// The handle that kCreate made for the current device. Handles are never destroyed, because CUDA
/// may have shut down before static destructors run.
template <auto kCreate>
auto per_device() {
  static std::mutex mutex;
  static std::map<int, decltype(kCreate())> handles;
  const int device = current_device();
  const std::scoped_lock lock(mutex);
  const auto found = handles.find(device);
  return found != handles.end() ? found->second : handles.emplace(device, kCreate()).first->second;
}

}  // namespace nibblas::cuda
