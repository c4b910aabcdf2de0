#include "dist/shared_transport.h"

#include <atomic>
#include <bit>
#include <cstring>

#include "core/memory.h"
#include "dist/mpi_check.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace nibblas::dist {

struct alignas(kCacheLine) SharedTransport::Slot {
  uint64_t call;
  uint64_t offset;
  int64_t rows;
  int64_t row_bytes;
  int64_t pitch;
};

// A lock would be private to one process.
static_assert(std::atomic_ref<uint64_t>::is_always_lock_free);
static_assert(kTermsBytes % kCacheLine == 0);

SharedTransport::SharedTransport(MPI_Comm all, MPI_Comm host)
    : host_(host),
      own_(rank_in(host)),
      members_(size_of(host)),
      host_ranks_(size_of(all), -1),
      capacities_(members_.size()) {
  const int64_t bytes = 2 * kTermsBytes + members_.size() * kAllFlags * sizeof(Slot);
  control_ = Segment(host, bytes);
  data_ = Segment(host, 0);
  std::memset(control_.of(own_), 0, bytes);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  // It is also the barrier that keeps every rank from publishing before the slots are clear.
  const int rank = rank_in(all);
  check_mpi(MPI_Allgather(&rank, 1, MPI_INT, members_.data(), 1, MPI_INT, host));
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (int i = 0; i < std::ssize(members_); ++i) host_ranks_[members_[i]] = i;
}

void SharedTransport::free() {
  data_.free();
  control_.free();
}

void SharedTransport::resize(const std::vector<int64_t>& capacities) {
  data_.free();
  data_ = Segment(host_, capacities[own_]);
  capacities_ = capacities;
}

SharedTransport::Slot& SharedTransport::slot(int reader, int source, int flag) const {
  return reinterpret_cast<Slot*>(control_.of(reader) + 2 * kTermsBytes)[source * kAllFlags + flag];
}

// A number, because what a rank publishes to itself may lie outside the segment.
uintptr_t SharedTransport::origin(int source, int flag) const {
  return reinterpret_cast<uintptr_t>((flag < kFlags ? data_ : control_).of(source));
}

void SharedTransport::publish(const Address& to, const Part& part) {
  Slot& target = slot(host_ranks_[to.peer], own_, to.flag);
  target.offset = reinterpret_cast<uintptr_t>(part.data) - origin(own_, to.flag);
  target.rows = part.rows;
  target.row_bytes = part.row_bytes;
  target.pitch = part.pitch;
#if defined(__x86_64__)
  _mm_sfence();  // release order does not cover streaming stores
#endif
  std::atomic_ref(target.call).store(to.call, std::memory_order_release);
}

bool SharedTransport::poll(const Address& from, Part& part) {
  const int source = host_ranks_[from.peer];
  Slot& found = slot(own_, source, from.flag);
  if (std::atomic_ref(found.call).load(std::memory_order_acquire) != from.call) return false;
  if (found.rows != part.rows || found.row_bytes != part.row_bytes) {
    fail<CommunicationError>(
        "rank {} published {} rows of {} bytes under flag {}, but {} rows of {} were expected",
        from.peer, found.rows, found.row_bytes, from.flag, part.rows, part.row_bytes);
  }
  part.data = std::bit_cast<const uint8_t*>(origin(source, from.flag) + found.offset);
  part.pitch = found.pitch;
  return true;
}

}  // namespace nibblas::dist
