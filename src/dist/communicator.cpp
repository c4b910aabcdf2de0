#include "nibblas/dist/communicator.h"

#include <exception>
#include <utility>

#include "dist/job.h"
#include "dist/mpi_check.h"

namespace nibblas::dist {
namespace {

bool mpi_is_running() {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  return started != 0 && ended == 0;
}

/// The one step that waits for every rank without knowing which is late.
MPI_Comm duplicate(MPI_Comm comm, double timeout) {
  if (!mpi_is_running()) fail("a Communicator needs MPI to be initialized, and not yet finalized");
  if (comm == MPI_COMM_NULL) fail("the MPI communicator is null");
  int is_inter = 0;
  check_mpi(MPI_Comm_test_inter(comm, &is_inter));
  if (is_inter != 0) fail("an MPI intercommunicator cannot be used");

  auto copy = std::make_unique<MPI_Comm>();
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Comm_idup(comm, copy.get(), &request));
  for (Patience patience(timeout, true); !is_done(request); patience.pause()) {
    if (!patience.exhausted()) continue;
    static_cast<void>(copy.release());  // MPI may still write it
    fail<TimeoutError>("rank {} waited {} s for every rank to create the Communicator",
                       rank_in(comm), timeout);
  }
  return *copy;
}

void check_options(const CommunicatorOptions& options) {
  if (!(options.timeout > 0)) fail("timeout must be more than 0 seconds, not {}", options.timeout);
  if (options.ranks_per_host < 0)
    fail("ranks_per_host must be 0 or more, not {}", options.ranks_per_host);
  if (options.max_shared_bytes < 0)
    fail("max_shared_bytes must be 0 or more, not {}", options.max_shared_bytes);
}

/// Holds a usable job for one call.
class Turn {
 public:
  explicit Turn(Job& job) : job_(job) {
    if (job.in_call.test_and_set(std::memory_order_acquire))
      fail("the communicator is in another call: give each thread its own");
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    job_.traced.reset();
    job_.in_call.clear(std::memory_order_release);
  }

 private:
  Job& job_;
};

}  // namespace

Communicator::Communicator(MPI_Comm comm, const CommunicatorOptions& options)
    : exceptions_(std::uncaught_exceptions()) {
  // Bad options must reach every rank, so they cannot stop this one from meeting the others.
  CommunicatorOptions usable = options;
  if (!(usable.timeout > 0)) usable.timeout = CommunicatorOptions().timeout;
  job_ = std::make_unique<Job>(duplicate(comm, usable.timeout), usable);
  try {
    exchange("Communicator", [&](Terms&) { check_options(options); }, [](Window&) {});
  } catch (const ValueError&) {
    job_->free();
    throw;
  } catch (...) {
    static_cast<void>(job_.release());
    throw;
  }
}

Communicator::~Communicator() {
  if (!mpi_is_running()) return;
  try {
    std::uncaught_exceptions() > exceptions_ ? abandon("an exception") : close();
  } catch (...) {
    job_->break_down();
  }
  // MPI may still be using its memory.
  if (!job_->is_closed) static_cast<void>(job_.release());
}

int Communicator::rank() const { return job_->rank; }
int Communicator::size() const { return job_->size; }
int Communicator::host_size() const { return static_cast<int>(job_->shared->members().size()); }
int Communicator::threads() const { return job_->threads; }

void Communicator::exchange(std::string_view name, const std::function<void(Terms&)>& prepare,
                            const std::function<void(Window&)>& body, const Context& context) {
  Job& job = *job_;
  const Turn turn(job);
  if (job.is_closed) fail("the communicator is closed");
  if (job.failure)
    fail<CommunicationError>("the communicator failed earlier: {}", job.failure.message);
  if (!mpi_is_running()) fail("MPI has been finalized");

  std::exception_ptr refusal;
  try {
    job.start_call(name, context);
    try {
      job.context.resolved_threads();
      job.context.isa = job.context.resolved_isa();
      Terms terms(job);
      prepare(terms);
      job.trace([&](const char*) { return Operation{std::string(name)}; });
    } catch (...) {
      job.own_offer().failure = Failure::current(std::format("{}: rank {}: ", name, job.rank));
    }
    job.meet();
    try {
      judge(job.offers, job.rules);
    } catch (const Error&) {
      refusal = std::current_exception();
    }
    if (!refusal) {
      job.open_window();
      Window window(job);
      body(window);
    }
    job.finish_call();
  } catch (...) {
    job.break_down();
    throw;
  }
  if (refusal) std::rethrow_exception(refusal);
}

std::vector<int64_t> Communicator::all_gather(int64_t value, const Context& context) {
  std::vector<int64_t> values(size());
  Term term{};
  exchange(
      "all_gather", [&](Terms& terms) { term = terms.tell(value); },
      [&](Window& window) {
        for (int rank = 0; rank < size(); ++rank) values[rank] = window.told(term, rank);
      },
      context);
  return values;
}

void Communicator::start_timeline() {
  const Turn turn(*job_);
  job_->timeline.emplace();
}

std::vector<Event> Communicator::stop_timeline() {
  const Turn turn(*job_);
  return std::exchange(job_->timeline, std::nullopt).value_or(std::vector<Event>());
}

void Communicator::abandon(std::string_view reason) {
  const Turn turn(*job_);
  if (!mpi_is_running()) return;
  try {
    fail("it dropped the communicator, for {}", reason);
  } catch (const Error&) {
    job_->break_down();
  }
}

void Communicator::close() {
  if (job_->is_closed || job_->failure || !mpi_is_running()) return;
  exchange("close", [](Terms&) {}, [](Window&) {});
  // A rank that came after the others had given up finds their terms all the same.
  exchange("close", [](Terms&) {}, [](Window&) {});
  job_->free();
}

}  // namespace nibblas::dist
