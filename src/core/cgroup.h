#pragma once

#include <filesystem>

namespace nibblas {

/// The tightest CPU quota, in cores rounded up, of the cgroups (version 1 or 2) that `membership`
/// lists and of their ancestors under `mount`. kMaxThreads if there is none.
int cgroup_cpu_quota(const std::filesystem::path& membership, const std::filesystem::path& mount);

}  // namespace nibblas
