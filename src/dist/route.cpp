#include "dist/route.h"

#include <numeric>

#include "core/check.h"
#include "core/memory.h"
#include "core/views.h"
#include "dist/job.h"
#include "dist/rect.h"

namespace nibblas::dist {
namespace {

std::vector<int64_t> read_ids(const TensorView& ids, int64_t experts) {
  if (experts < 1 || experts > kMaxExperts)
    fail("there must be 1 to {} experts, not {}", kMaxExperts, experts);
  if (ids.dtype != DType::int32 && ids.dtype != DType::int64)
    fail<TypeError>("expert_ids must be int32 or int64, not {}", name(ids.dtype));
  if (ids.rank() != 2) fail("expert_ids must be [tokens, top_k], not {}", to_string(ids.shape));
  check_view(ids, "expert_ids");

  std::vector<int64_t> values(element_count(ids.shape));
  const auto* bytes = static_cast<const uint8_t*>(ids.data);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t token = i / ids.shape[1];
    const int64_t at = token * ids.strides[0] + i % ids.shape[1] * ids.strides[1];
    values[i] =
        ids.dtype == DType::int32 ? load<int32_t>(bytes + 4 * at) : load<int64_t>(bytes + 8 * at);
    if (values[i] < -1 || values[i] >= experts)
      fail("token {} chose expert {}, but there are {} experts", token, values[i], experts);
  }
  return values;
}

void sort_by_expert(std::vector<int64_t> ids, Route::Storage& route) {
  route.sent_starts.assign(route.experts + 1, 0);
  for (const int64_t id : ids) route.sent_starts[id + 1] += id >= 0 ? 1 : 0;
  std::partial_sum(route.sent_starts.begin(), route.sent_starts.end(), route.sent_starts.begin());
  std::vector<int64_t> next = route.sent_starts;
  route.sent_tokens.resize(next.back());
  for (int64_t choice = 0; choice < std::ssize(ids); ++choice) {
    if (ids[choice] < 0) continue;
    ids[choice] = next[ids[choice]]++;
    route.sent_tokens[ids[choice]] = choice / route.top_k;
  }
  route.row_of_choice = std::move(ids);
}

void trade_counts(Window& window, Route::Storage& route) {
  const int ranks = window.size();
  const int64_t own = shard(route.experts, ranks, window.rank()).size();
  const MutableTensorView counts = window.allocate(DType::int64, 1, route.experts);
  for (int64_t e = 0; e < route.experts; ++e)
    static_cast<int64_t*>(counts.data)[e] = route.sent_starts[e + 1] - route.sent_starts[e];
  for (int rank = 0; rank < ranks; ++rank) {
    window.expect(rank, 0, DType::int64, 1, own);
    window.publish(rank, 0, part_of(counts, {{0, 1}, shard(route.experts, ranks, rank)}));
  }

  route.received_starts.assign(own * ranks + 1, 0);
  route.group_sizes.assign(own, 0);
  for (int source = 0; source < ranks; ++source) {
    const auto* received = static_cast<const int64_t*>(window.part(source, 0).data);
    for (int64_t e = 0; e < own; ++e) {
      route.received_starts[e * ranks + source + 1] = received[e];
      route.group_sizes[e] += received[e];
    }
  }
  std::partial_sum(route.received_starts.begin(), route.received_starts.end(),
                   route.received_starts.begin());
}

}  // namespace

Route::Route(Communicator& comm, const TensorView& expert_ids, int64_t experts,
             const Context& context) {
  const auto route = std::make_shared<Storage>();
  const auto prepare = [&](Terms& terms) {
    std::vector<int64_t> ids = read_ids(expert_ids, experts);
    route->experts = experts;
    route->tokens = expert_ids.shape[0];
    route->top_k = expert_ids.shape[1];
    sort_by_expert(std::move(ids), *route);
    terms.same("the number of experts", experts);
    terms.reserve(DType::int64, 1, experts);
  };
  const auto body = [&](Window& window) {
    route->communicator = job_of(window).id;
    route->call = job_of(window).call;
    trade_counts(window, *route);
  };
  comm.exchange("Route", prepare, body, context);
  storage_ = route;
}

int64_t Route::tokens() const { return storage_->tokens; }
int64_t Route::rows() const { return storage_->received_starts.back(); }
std::span<const int64_t> Route::group_sizes() const { return storage_->group_sizes; }

}  // namespace nibblas::dist
