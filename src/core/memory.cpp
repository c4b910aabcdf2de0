#include "core/memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <new>
#include <utility>

namespace nibblas {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;
constexpr int64_t kLargestKept = int64_t{96} << 20;

struct KeptBlock {
  std::shared_ptr<void> memory;
  int64_t bytes = 0;
};
thread_local KeptBlock kept;

}  // namespace

std::shared_ptr<void> allocate(int64_t bytes) {
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kCacheLine, bytes > 0 ? bytes : 1) != 0) {
    throw std::bad_alloc();
  }
  if (huge) madvise(memory, round_down(bytes, kHugePage), MADV_HUGEPAGE);
  return {memory, &std::free};
}

Workspace::Workspace(int64_t bytes) : bytes_(std::exchange(kept.bytes, 0)) {
  memory_ = std::move(kept.memory);
  if (memory_ != nullptr && bytes_ >= bytes) return;
  memory_.reset();
  bytes_ = bytes > kHugePage / 4 ? round_up(bytes, kHugePage) : bytes;
  memory_ = allocate(bytes_);
}

Workspace::~Workspace() {
  if (bytes_ <= kLargestKept) kept = {std::move(memory_), bytes_};
}

}  // namespace nibblas
