#pragma once

#include <mpi.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "nibblas/context.h"
#include "nibblas/dist/window.h"
#include "nibblas/error.h"

namespace nibblas::dist {

/// Another rank failed in the middle of a call, or MPI did. The communicator cannot be used again.
class CommunicationError : public Error {
 public:
  using Error::Error;
};

/// The rank that the message names has kept this one waiting for too long.
class TimeoutError : public CommunicationError {
 public:
  using CommunicationError::CommunicationError;
};

struct CommunicatorOptions {
  /// The seconds that any one wait may take.
  double timeout = 300;
  /// Treats each host as several, of this many ranks. With 1, everything goes by MPI messages.
  /// 0 leaves hosts whole.
  int ranks_per_host = 0;
  /// A call whose windows on one host would take more than this, or than /dev/shm has free, goes
  /// by MPI messages.
  int64_t max_shared_bytes = std::numeric_limits<int64_t>::max();
};

/// A stretch of one rank's time.
struct Event {
  std::string activity;  ///< "agree", "wait", or the name of a Step.
  int round = 0;
  std::chrono::steady_clock::time_point begin;
  std::chrono::steady_clock::time_point end;
};

/// The ranks of an MPI communicator, and their windows. Every rank makes the same calls in the same
/// order, one at a time. That includes the constructor and close().
class Communicator {
 public:
  /// Works on a duplicate of `comm`, so the caller's messages never meet its own.
  explicit Communicator(MPI_Comm comm, const CommunicatorOptions& options = {});
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  /// Calls close(), or abandon() if an exception is in flight. It may follow MPI_Finalize.
  ~Communicator();

  int rank() const;
  int size() const;
  /// The ranks that read this one's window directly, itself included.
  int host_size() const;
  /// This rank's share of its host's cores. It stands in for a Context's 0 threads.
  int threads() const;

  /// One collective call. `prepare` checks this rank's arguments and states its terms. If it throws
  /// on any rank, or the terms differ, every rank throws the same error, and the communicator stays
  /// usable. Otherwise `body` runs, in a window that no rank is still reading.
  void exchange(std::string_view name, const std::function<void(Terms&)>& prepare,
                const std::function<void(Window&)>& body, const Context& context = {});

  /// Every rank's value, in rank order.
  std::vector<int64_t> all_gather(int64_t value, const Context& context = {});

  /// Records this rank's events, until stop_timeline() returns them. Neither is collective.
  void start_timeline();
  std::vector<Event> stop_timeline();

  /// Frees the windows. After a CommunicationError it does nothing, as MPI may still be using them.
  void close();

  /// Leaves without waiting for anyone, and without freeing the windows. The other ranks get a
  /// CommunicationError.
  void abandon(std::string_view reason);

 private:
  std::unique_ptr<Job> job_;
  int exceptions_;
};

}  // namespace nibblas::dist
