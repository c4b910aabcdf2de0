#include <cstring>

#include "cuda/emulator/emulator.h"
#include "cuda/kernels/list.h"

namespace nibblas::cuda {

template <class T>
T read(const void* from) {
  T value;
  std::memcpy(&value, emulator::access(from, sizeof value, alignof(T)), sizeof value);
  return value;
}

template <class T>
void write(void* to, const T& value) {
  std::memcpy(emulator::access(to, sizeof value, alignof(T)), &value, sizeof value);
}

/// The other kernels run faster without fibers.
template <class Kernel>
constexpr bool kShuffles =
    std::is_same_v<Kernel, Quantize> || std::is_same_v<Kernel, RaiseMaxima> ||
    std::is_same_v<Kernel, SurveySpans>;

/// Blocks run backwards, since no kernel may count on their order.
template <class Kernel>
void launch(const Kernel& kernel, int64_t blocks, Stream) {
  emulator::activity.launches += blocks > 0 ? 1 : 0;
  for (int64_t block = blocks - 1; block >= 0; --block) {
    if constexpr (HasShared<Kernel>) {
      typename Kernel::Shared shared;
      std::memset(&shared, 0xFF, sizeof shared);
      emulator::shared_memory = std::as_bytes(std::span(&shared, 1));
      emulator::run_block(Kernel::kThreads, [&](int index) { kernel({block, index}, shared); });
      emulator::shared_memory = {};
    } else if constexpr (kShuffles<Kernel>) {
      emulator::run_block(Kernel::kThreads, [&](int index) { kernel({block, index}); });
    } else {
      for (int index = 0; index < Kernel::kThreads; ++index) kernel({block, index});
    }
  }
}

NIBBLAS_INSTANTIATE_LAUNCHES

}  // namespace nibblas::cuda
