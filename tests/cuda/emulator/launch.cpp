#include <cstring>

#include "cuda/emulator/emulator.h"
#include "cuda/kernels/list.h"

namespace nibblas::cuda {

template <class T>
T read(const void* from) {
  emulator::check_access(from, sizeof(T), alignof(T));
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void write(void* to, const T& value) {
  emulator::check_access(to, sizeof(T), alignof(T));
  std::memcpy(to, &value, sizeof value);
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
      emulator::run_block(Kernel::kThreads, [&](int index) { kernel({block, index}, shared); });
    } else if constexpr (kShuffles<Kernel>) {
      emulator::run_block(Kernel::kThreads, [&](int index) { kernel({block, index}); });
    } else {
      for (int index = 0; index < Kernel::kThreads; ++index) kernel({block, index});
    }
  }
}

NIBBLAS_INSTANTIATE_LAUNCHES

}  // namespace nibblas::cuda
