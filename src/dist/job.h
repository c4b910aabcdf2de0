// The state behind a Communicator and its Window.
#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <string_view>
#include <vector>

#include "core/span_timer.h"
#include "dist/agreement.h"
#include "dist/buffer.h"
#include "dist/message_transport.h"
#include "dist/patience.h"
#include "dist/shared_transport.h"
#include "formats/traced_call.h"
#include "nibblas/dist/communicator.h"

namespace nibblas::dist {

/// One flag between this rank and one peer. Each number is the last call in which that happened.
struct Channel {
  uint64_t published = 0;
  uint64_t expected = 0;
  DType dtype = DType::uint8;
  Part part;  ///< What is expected. Its data is null until it is here.
};

struct Job {
  /// Collective. It takes over `comm`.
  Job(MPI_Comm comm, const CommunicatorOptions& options);
  /// Collective.
  void free();

  Offer& own_offer() const { return *reinterpret_cast<Offer*>(shared->terms(call)); }
  Channel& channel(int peer, int flag) { return channels[flag * size + peer]; }

  /// Numbers a new call, and clears its offer.
  void start_call(std::string_view name, const Context& caller_context);
  /// Starts the call's row in a profile, unless it has one. describe(name) gives its Operation.
  template <class Describe>
  void trace(Describe describe) {
    if (traced) return;
    traced.emplace(context, [&] { return describe(own_offer().name); });
    context.trace = traced->context().trace;
  }
  /// Trades offers with every rank.
  void meet();
  /// Gives the call the memory that the offers ask for.
  void open_window();
  /// Waits for all that is expected, and for MPI to be done with this rank's memory.
  void finish_call();

  void publish(int reader, int flag, const Part& part);
  void expect(int source, int flag, DType dtype, int64_t rows, int64_t row_bytes);
  bool arrived(int flag);
  /// The ranks that a flag is waiting for.
  std::vector<int> missing(int flag);
  void wait(int flag);

  bool shares_core() const { return cores < 1; }
  void progress() { messages.progress(shares_core()); }
  /// The same between pieces of work, however short they are.
  void progress_if_due() {
    // Each turn takes about 10 microseconds of system calls over TCP.
    constexpr std::chrono::microseconds kPause(200);
    if (messages.idle() || Clock::now() < next_progress_) return;
    progress();
    next_progress_ = Clock::now() + kPause;
  }

  /// Waits until done(). After the timeout it blames the ranks that culprits() gives.
  template <class Done, class Culprits>
  void wait_until(Done done, Culprits culprits) {
    if (done()) return;
    SpanTimer timer(context.trace, 0);
    for (Patience patience(options.timeout, shares_core());;) {
      const bool is_long = patience.pause();
      progress();
      if (done()) return timer.lap(Stage::wait, "for ranks");
      if (is_long) listen();
      if (patience.exhausted()) time_out(culprits());
    }
  }

  /// Ends the communicator's use, for the exception that is being handled, and tells every rank.
  void break_down();

  uint64_t id;  ///< Unique in this process.
  MPI_Comm comm;
  MPI_Comm host = MPI_COMM_NULL;
  int rank;
  int size;
  CommunicatorOptions options;
  double cores = 1;
  int threads = 1;

  std::optional<SharedTransport> shared;
  MessageTransport messages;
  std::vector<bool> is_on_host;
  std::vector<Channel> channels;
  /// The least that the host's windows have needed in all, and not been given.
  int64_t refused_bytes = std::numeric_limits<int64_t>::max();
  /// Stands in for the window in those calls.
  Buffer private_window;
  /// For an operator's own use.
  Buffer scratch;

  std::atomic_flag in_call;
  bool is_closed = false;
  Failure failure{};
  std::optional<std::vector<Event>> timeline;

  // The current call.
  uint64_t call = 0;
  const Context* caller = nullptr;
  Context context;
  std::optional<TracedCall> traced;
  std::array<Rule, kMaxTerms> rules;
  std::vector<const Offer*> offers;
  std::vector<int> expected_flags;
  bool is_shared = true;  ///< Whether the host's ranks read each other's windows.
  uint8_t* window = nullptr;
  int64_t window_used = 0;

 private:
  Transport& transport(int peer, int flag);
  bool is_missing(int source, int flag);
  bool grow_shared_windows();
  /// Throws if another rank has failed, or if the caller's hook does.
  void listen();
  [[noreturn]] void time_out(const std::vector<int>& culprits) const;

  Clock::time_point next_progress_;
  int fits_ = 0;  ///< Not on the stack, as MPI may write it after a timeout.
};

/// Adds its lifetime to the timeline, if one is being recorded.
class Recorded {
 public:
  Recorded(Job& job, std::string_view activity, int round = 0) : job_(job) {
    if (!job.timeline) return;
    index_ = std::ssize(*job.timeline);
    job.timeline->push_back({std::string(activity), round, Clock::now(), {}});
  }
  Recorded(const Recorded&) = delete;
  Recorded& operator=(const Recorded&) = delete;
  ~Recorded() {
    if (index_ >= 0) (*job_.timeline)[index_].end = Clock::now();
  }

 private:
  Job& job_;
  int64_t index_ = -1;
};

/// Throws unless a matrix of this kind can be a part.
void check_part_size(DType dtype, int64_t rows, int64_t columns);

}  // namespace nibblas::dist
