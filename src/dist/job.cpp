#include "dist/job.h"

#include <algorithm>
#include <cstring>
#include <format>
#include <numeric>
#include <utility>

#include "dist/cores.h"
#include "dist/mpi_check.h"

namespace nibblas::dist {

namespace {

static_assert(sizeof(Offer) <= kTermsBytes);

std::atomic<uint64_t> jobs_started = 0;

}  // namespace

Job::Job(MPI_Comm comm, const CommunicatorOptions& options)
    : id(++jobs_started),
      comm(comm),
      rank(rank_in(comm)),
      size(size_of(comm)),
      options(options),
      messages(comm),
      is_on_host(size),
      channels(size_t{kAllFlags} * size),
      offers(size) {
  check_mpi(MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
  MPI_Comm machine = MPI_COMM_NULL;
  check_mpi(MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &machine));
  cores = share_of_cores(machine);
  threads = std::clamp(static_cast<int>(cores), 1, available_threads());
  const int limit = options.ranks_per_host;
  const int first = limit > 0 ? rank_in(machine) / limit * limit : 0;
  check_mpi(MPI_Comm_split(machine, first, rank, &host));
  check_mpi(MPI_Comm_free(&machine));
  shared.emplace(comm, host);
  for (const int member : shared->members()) is_on_host[member] = true;
}

void Job::free() {
  is_closed = true;
  shared->free();
  private_window = scratch = {};
  messages = MessageTransport(MPI_COMM_NULL);
  check_mpi(MPI_Comm_free(&host));
  check_mpi(MPI_Comm_free(&comm));
}

void Job::start_call(std::string_view name, const Context& caller_context) {
  ++call;
  Offer& offer = own_offer();
  std::memset(offer.name, 0, sizeof offer.name);
  name.copy(offer.name, sizeof offer.name - 1);
  offer.window_bytes = 0;
  offer.count = 0;
  offer.failure.kind = Failure::Kind::none;

  caller = &caller_context;
  context = caller_context;
  if (context.threads == 0) context.threads = threads;
  context.between_tiles = [this] {
    progress_if_due();
    if (caller->between_tiles) caller->between_tiles();
  };
  expected_flags.clear();
  window_used = 0;
  messages.start_call();
}

void Job::meet() {
  const Recorded recorded(*this, "agree");
  const int flag = kFlags + static_cast<int>(call % 2);
  for (int i = 1; i <= size; ++i) {
    const int peer = (rank + i) % size;
    const int64_t bytes = is_on_host[peer] ? sizeof(Offer) : own_offer().used_bytes();
    expect(peer, flag, DType::uint8, 1, sizeof(Offer));
    publish(peer, flag, {shared->terms(call), 1, bytes, bytes});
  }
  wait_until([&] { return arrived(flag); }, [&] { return missing(flag); });
  for (int peer = 0; peer < size; ++peer)
    offers[peer] = reinterpret_cast<const Offer*>(channel(peer, flag).part.data);
}

/// Every rank of the host takes the same branches here, since it goes by the offers.
bool Job::grow_shared_windows() {
  const std::vector<int>& members = shared->members();
  std::vector<int64_t> capacities = shared->capacities();
  const int64_t before = std::reduce(capacities.begin(), capacities.end());
  for (size_t i = 0; i < members.size(); ++i) {
    const int64_t wanted = offers[members[i]]->window_bytes;
    if (wanted > capacities[i]) capacities[i] = std::max(wanted, capacities[i] * 3 / 2);
  }
  const int64_t after = std::reduce(capacities.begin(), capacities.end());
  if (after >= refused_bytes) return false;

  if (members.size() > 1) {
    // MPI would fail on one rank and leave the others waiting, so they ask first. It also keeps a
    // late rank from going on alone after the others have timed out.
    fits_ = after <= options.max_shared_bytes && after - before <= free_shared_bytes() ? 1 : 0;
    MPI_Request request = MPI_REQUEST_NULL;
    check_mpi(MPI_Iallreduce(MPI_IN_PLACE, &fits_, 1, MPI_INT, MPI_MIN, host, &request));
    wait_until([&] { return is_done(request); }, [] { return std::vector<int>(); });
    if (fits_ == 0) {
      refused_bytes = after;
      return false;
    }
  }
  shared->resize(capacities);
  return true;
}

void Job::open_window() {
  const std::vector<int>& members = shared->members();
  is_shared = true;
  for (size_t i = 0; i < members.size(); ++i) {
    if (offers[members[i]]->window_bytes <= shared->capacities()[i]) continue;
    is_shared = grow_shared_windows();
    break;
  }
  window = is_shared ? shared->data() : private_window.with_room_for(own_offer().window_bytes);
}

void Job::finish_call() {
  for (const int flag : expected_flags) wait(flag);
  progress();
  if (messages.idle()) return;
  const Recorded recorded(*this, "wait");
  wait_until([&] { return messages.idle(); }, [&] { return messages.busy_peers(); });
}

Transport& Job::transport(int peer, int flag) {
  if (peer == rank || (is_on_host[peer] && (is_shared || flag >= kFlags))) return *shared;
  return messages;
}

void Job::publish(int reader, int flag, const Part& part) {
  if (std::exchange(channel(reader, flag).published, call) == call)
    fail("flag {} has already been published to rank {}", flag, reader);
  transport(reader, flag).publish({reader, flag, call}, part);
}

void Job::expect(int source, int flag, DType dtype, int64_t rows, int64_t row_bytes) {
  Channel& from = channel(source, flag);
  if (std::exchange(from.expected, call) == call)
    fail("flag {} is already expected from rank {}", flag, source);
  from.dtype = dtype;
  from.part = {nullptr, rows, row_bytes, row_bytes};
  if (rows == 0 || row_bytes == 0) {
    from.part.data = shared->terms(0);  // an empty part is here already, and any address will do
    return;
  }
  if (expected_flags.empty() || expected_flags.back() != flag) expected_flags.push_back(flag);
  transport(source, flag).expect({source, flag, call}, from.part);
}

bool Job::is_missing(int source, int flag) {
  Channel& from = channel(source, flag);
  return from.expected == call && from.part.data == nullptr &&
         !transport(source, flag).poll({source, flag, call}, from.part);
}

bool Job::arrived(int flag) {
  for (int source = 0; source < size; ++source) {
    if (is_missing(source, flag)) return false;
  }
  return true;
}

std::vector<int> Job::missing(int flag) {
  std::vector<int> sources;
  for (int source = 0; source < size; ++source) {
    if (is_missing(source, flag)) sources.push_back(source);
  }
  return sources;
}

void Job::wait(int flag) {
  if (arrived(flag)) return;
  const Recorded recorded(*this, "wait");
  wait_until([&] { return arrived(flag); }, [&] { return missing(flag); });
}

// The probe also moves the caller's own messages, which another rank may need before it can come.
void Job::listen() {
  int found = 0;
  MPI_Message message = MPI_MESSAGE_NULL;
  check_mpi(MPI_Improbe(MPI_ANY_SOURCE, kFailureTag, comm, &found, &message, MPI_STATUS_IGNORE));
  if (found != 0) {
    check_mpi(MPI_Mrecv(&failure, sizeof failure, MPI_BYTE, &message, MPI_STATUS_IGNORE));
    failure.raise();
  }
  if (caller->between_tiles) caller->between_tiles();
}

void Job::time_out(const std::vector<int>& culprits) const {
  const std::string whom =
      culprits.empty() ? "a rank of its host"
                       : std::format("rank{} {:n}", culprits.size() > 1 ? "s" : "", culprits);
  fail<TimeoutError>("{}: rank {} waited {} s for {}", own_offer().name, rank, options.timeout,
                     whom);
}

void Job::break_down() {
  messages.abandon();
  if (failure || is_closed) return;  // a failure from another rank has reached everyone
  failure = Failure::current({});
  if (failure.kind != Failure::Kind::timeout) {
    failure = Failure::current(std::format("rank {} failed: ", rank));
    failure.kind = Failure::Kind::communication;
  }
  std::vector<MPI_Request> requests(size, MPI_REQUEST_NULL);
  for (int peer = 0; peer < size; ++peer) {
    if (peer != rank)
      MPI_Isend(&failure, sizeof failure, MPI_BYTE, peer, kFailureTag, comm, &requests[peer]);
  }
  // A rank that the news does not reach will time out by itself.
  constexpr double kSecondsToTell = 0.5;
  int done = 0;
  for (Patience patience(kSecondsToTell, true); done == 0 && !patience.exhausted();
       patience.pause())
    MPI_Testall(size, requests.data(), &done, MPI_STATUSES_IGNORE);
}

}  // namespace nibblas::dist
