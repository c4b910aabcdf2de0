#pragma once

#include <mpi.h>

#include <cstdint>
#include <memory>
#include <vector>

namespace nibblas::dist {

/// Memory of each rank of a host, which all of them can address. The constructor and free() are
/// collective and have no timeout, so the ranks must have met just before.
class Segment {
 public:
  Segment() = default;
  Segment(MPI_Comm host, int64_t bytes);
  void free();

  /// It starts on a cache line.
  uint8_t* of(int host_rank) const { return bases_[host_rank]; }

 private:
  MPI_Win window_ = MPI_WIN_NULL;
  std::shared_ptr<void> alone_;  ///< A single rank takes ordinary memory, which has huge pages.
  std::vector<uint8_t*> bases_;
};

/// What new segments can take on this host.
int64_t free_shared_bytes();

}  // namespace nibblas::dist
