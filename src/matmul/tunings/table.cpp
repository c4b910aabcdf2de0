#include <mutex>

#include "nibblas/tuning_table.h"

namespace nibblas {

bool TuningTable::has_shape(int64_t m, int64_t n, int64_t k) const {
  if (size_ == 0) return false;
  const std::shared_lock lock(mutex_);
  const auto first = entries_.lower_bound({.m = m, .n = n, .k = k, .groups = -1});
  return first != entries_.end() && first->first.m == m && first->first.n == n &&
         first->first.k == k;
}

std::optional<Tiling> TuningTable::find(const TuningKey& key) const {
  const std::shared_lock lock(mutex_);
  const auto found = entries_.find(key);
  return found == entries_.end() ? std::nullopt : std::optional(found->second);
}

void TuningTable::set(const TuningKey& key, const std::optional<Tiling>& tiling) {
  if (tiling) check_tiling(*tiling);
  const std::scoped_lock lock(mutex_);
  if (tiling) {
    entries_[key] = *tiling;
  } else {
    entries_.erase(key);
  }
  size_ = std::ssize(entries_);
}

}  // namespace nibblas
