#pragma once

#include <mpi.h>

namespace nibblas::dist {

/// Collective over the ranks of a host. The cores that this rank has to itself, where a core that
/// n ranks may run on counts as 1 / n, and the cgroup's quota is divided evenly.
double share_of_cores(MPI_Comm host);

}  // namespace nibblas::dist
