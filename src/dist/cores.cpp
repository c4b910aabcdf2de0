#include "dist/cores.h"

#include <sched.h>

#include <algorithm>
#include <vector>

#include "core/cgroup.h"
#include "dist/mpi_check.h"

namespace nibblas::dist {

double share_of_cores(MPI_Comm host) {
  constexpr int kSets = 8;
  cpu_set_t allowed[kSets] = {};
  sched_getaffinity(0, sizeof allowed, allowed);
  std::vector<int> mine(kSets * CPU_SETSIZE);
  for (size_t cpu = 0; cpu < mine.size(); ++cpu)
    mine[cpu] = CPU_ISSET_S(cpu, sizeof allowed, allowed) ? 1 : 0;
  std::vector<int> users(mine.size());
  check_mpi(MPI_Allreduce(mine.data(), users.data(), static_cast<int>(mine.size()), MPI_INT,
                          MPI_SUM, host));

  double share = 1e-6;  // so that three thirds make a whole
  for (size_t cpu = 0; cpu < mine.size(); ++cpu) {
    if (mine[cpu] != 0) share += 1.0 / users[cpu];
  }
  const double quota = cgroup_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
  return std::min(share, quota / size_of(host));
}

}  // namespace nibblas::dist
