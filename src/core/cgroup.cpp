#include "core/cgroup.h"

#include <algorithm>
#include <fstream>
#include <string>

#include "core/integer.h"
#include "nibblas/context.h"

namespace nibblas {
namespace {

int64_t quota_in(const std::filesystem::path& folder) {
  int64_t quota = 0;  // "max" leaves it 0
  int64_t period = 0;
  std::ifstream(folder / "cpu.max") >> quota >> period;
  std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
  std::ifstream(folder / "cpu.cfs_period_us") >> period;
  return quota > 0 && period > 0 ? ceil_div(quota, period) : kMaxThreads;
}

}  // namespace

int cgroup_cpu_quota(const std::filesystem::path& membership, const std::filesystem::path& mount) {
  int64_t cores = kMaxThreads;
  std::ifstream file(membership);
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, group)) {
    if (!controllers.empty() && !controllers.contains("cpu")) continue;
    std::filesystem::path folder = mount / controllers;
    cores = std::min(cores, quota_in(folder));
    for (const auto& part : std::filesystem::path(group).relative_path()) {
      cores = std::min(cores, quota_in(folder /= part));
    }
  }
  return static_cast<int>(cores);
}

}  // namespace nibblas
