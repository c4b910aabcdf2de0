#include "dist/message_transport.h"

#include <algorithm>
#include <chrono>
#include <climits>
#include <utility>

#include "core/memory.h"
#include "dist/mpi_check.h"

namespace nibblas::dist {
namespace {

/// With the call in it, a part that nobody expected is not taken for one of the next call.
int tag_of(const Address& address) {
  return static_cast<int>(address.call % (kFailureTag / kAllFlags)) * kAllFlags + address.flag;
}

/// A message under 64 KiB leaves at once over TCP. A longer one first waits for the receiver's
/// answer, which queues behind all that is going the other way, and parts then arrive out of turn.
int64_t rows_per_message(const Part& part) {
  constexpr int64_t kEagerBytes = 65000;
  constexpr int64_t kMostMessages = 256;
  return std::max(kEagerBytes / part.row_bytes, ceil_div(part.rows, kMostMessages));
}

/// Rows as MPI counts them.
class Layout {
 public:
  explicit Layout(const Part& part) {
    const int64_t bytes = part.rows * part.row_bytes;
    if (bytes <= INT_MAX && (part.rows == 1 || part.pitch == part.row_bytes)) {
      count = static_cast<int>(bytes);
      return;
    }
    check_mpi(MPI_Type_create_hvector(static_cast<int>(part.rows), static_cast<int>(part.row_bytes),
                                      part.pitch, MPI_BYTE, &type));
    check_mpi(MPI_Type_commit(&type));
  }
  Layout(const Layout&) = delete;
  Layout& operator=(const Layout&) = delete;
  ~Layout() {
    if (type != MPI_BYTE) MPI_Type_free(&type);
  }

  MPI_Datatype type = MPI_BYTE;
  int count = 1;
};

}  // namespace

void MessageTransport::start_call() {
  overflow_.clear();
  landing_.with_room_for(used_);
  used_ = 0;
  requests_.clear();
}

uint8_t* MessageTransport::take_landing(int64_t bytes) {
  constexpr int kAlignment = 16;
  const int64_t start = round_up(used_, kAlignment);
  used_ = start + bytes;
  if (used_ <= landing_.size()) return landing_.data() + start;
  return static_cast<uint8_t*>(overflow_.emplace_back(allocate(bytes)).get());
}

void MessageTransport::start(Train train) {
  const Range rows{0, train.part.rows};
  const int peer = train.address.peer;
  const int tag = tag_of(train.address);
  train.rows_per_message = rows_per_message(train.part);
  const size_t first = requests_.size();
  for (int64_t i = 0; i * train.rows_per_message < rows.size; ++i) {
    const Range piece = rows.piece(i, train.rows_per_message);
    auto* data = const_cast<uint8_t*>(train.part.data) + piece.begin * train.part.pitch;
    const Layout layout({data, piece.size, train.part.row_bytes, train.part.pitch});
    MPI_Request* request = &requests_.emplace_back(MPI_REQUEST_NULL);
    check_mpi(train.expected != nullptr
                  ? MPI_Irecv(data, layout.count, layout.type, peer, tag, comm_, request)
                  : MPI_Isend(data, layout.count, layout.type, peer, tag, comm_, request));
  }
  train.next = first + 1;
  trains_.push_back(train);
  heads_.push_back(std::exchange(requests_[first], MPI_REQUEST_NULL));
}

void MessageTransport::publish(const Address& to, const Part& part) { start({to, part}); }

void MessageTransport::expect(const Address& from, Part& part) {
  const uint8_t* landing = take_landing(part.rows * part.row_bytes);
  start({from, {landing, part.rows, part.row_bytes, part.row_bytes}, &part});
}

void MessageTransport::finish_message(Train& train, const MPI_Status& status) {
  const Part& part = train.part;
  const int64_t rows = std::min(train.rows_per_message, part.rows - train.rows_done);
  train.rows_done += rows;
  if (train.expected == nullptr) return;
  MPI_Count bytes = 0;
  check_mpi(MPI_Get_elements_x(&status, MPI_BYTE, &bytes));
  // An offer may leave out its unused end.
  if (bytes != rows * part.row_bytes && train.address.flag < kFlags) {
    fail<CommunicationError>(
        "rank {} published another size under flag {}, but {} rows of {} bytes were expected",
        train.address.peer, train.address.flag, part.rows, part.row_bytes);
  }
  if (train.rows_done == part.rows) *train.expected = part;
}

bool MessageTransport::test_heads() {
  finished_.resize(heads_.size());
  statuses_.resize(heads_.size());
  int count = 0;
  const int code = MPI_Testsome(static_cast<int>(heads_.size()), heads_.data(), &count,
                                finished_.data(), statuses_.data());
  if (code != MPI_ERR_IN_STATUS) check_mpi(code);
  if (count <= 0) return false;
  for (int i = 0; i < count; ++i) {
    if (code == MPI_ERR_IN_STATUS) check_mpi(statuses_[i].MPI_ERROR);
    Train& train = trains_[finished_[i]];
    finish_message(train, statuses_[i]);
    if (train.rows_done < train.part.rows)
      heads_[finished_[i]] = std::exchange(requests_[train.next++], MPI_REQUEST_NULL);
  }
  std::erase_if(trains_, [](const Train& train) { return train.rows_done == train.part.rows; });
  std::erase(heads_, MPI_REQUEST_NULL);
  return true;
}

void MessageTransport::progress(bool shares_core) {
  // One test moves one fragment on each connection, and MPI does not say whether it did. A test
  // that was quick found nothing to do. On a shared core none is quick, as MPI then yields the
  // core.
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::microseconds kQuick(4);
  constexpr int kMostTests = 256;
  const int most_misses = shares_core ? 1 : 2;
  for (int tests = 0, misses = 0; !idle() && misses < most_misses && tests < kMostTests; ++tests) {
    const Clock::time_point start = Clock::now();
    misses = test_heads() || (!shares_core && Clock::now() - start > kQuick) ? 0 : misses + 1;
  }
}

std::vector<int> MessageTransport::busy_peers() const {
  std::vector<int> peers;
  for (const Train& train : trains_) peers.push_back(train.address.peer);
  std::ranges::sort(peers);
  peers.erase(std::unique(peers.begin(), peers.end()), peers.end());
  return peers;
}

// What arrives after all lands in memory that is never freed.
void MessageTransport::abandon() {
  for (std::vector<MPI_Request>* requests : {&heads_, &requests_}) {
    for (MPI_Request& request : *requests) {
      if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
    }
    requests->clear();
  }
  trains_.clear();
}

}  // namespace nibblas::dist
