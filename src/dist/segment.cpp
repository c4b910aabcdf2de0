#include "dist/segment.h"

#include <sys/statvfs.h>

#include <limits>

#include "core/memory.h"
#include "dist/mpi_check.h"

namespace nibblas::dist {

Segment::Segment(MPI_Comm host, int64_t bytes) : bases_(size_of(host)) {
  if (bases_.size() == 1) {
    alone_ = allocate(bytes);
    bases_[0] = static_cast<uint8_t*>(alone_.get());
    return;
  }
  // On pages of its own, each rank's memory lands on the NUMA node that first writes it.
  MPI_Info info = MPI_INFO_NULL;
  check_mpi(MPI_Info_create(&info));
  check_mpi(MPI_Info_set(info, "alloc_shared_noncontig", "true"));
  void* base = nullptr;
  const int code = MPI_Win_allocate_shared(bytes + kCacheLine, 1, info, host, &base, &window_);
  MPI_Info_free(&info);
  check_mpi(code);
  check_mpi(MPI_Win_lock_all(MPI_MODE_NOCHECK, window_));

  for (int rank = 0; rank < std::ssize(bases_); ++rank) {
    MPI_Aint size = 0;
    int unit = 0;
    check_mpi(MPI_Win_shared_query(window_, rank, &size, &unit, &base));
    // Every process maps whole pages, so all of them skip the same bytes.
    bases_[rank] = static_cast<uint8_t*>(base) + -reinterpret_cast<uintptr_t>(base) % kCacheLine;
  }
}

void Segment::free() {
  if (window_ != MPI_WIN_NULL) {
    check_mpi(MPI_Win_unlock_all(window_));
    check_mpi(MPI_Win_free(&window_));
  }
  *this = {};
}

int64_t free_shared_bytes() {
  struct statvfs space = {};
  if (statvfs("/dev/shm", &space) != 0) return std::numeric_limits<int64_t>::max();
  // MPI's own queues live there too, and take their pages as they go.
  return static_cast<int64_t>(space.f_bavail * space.f_frsize) / 4 * 3;
}

}  // namespace nibblas::dist
