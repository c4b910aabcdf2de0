// What the fused operators are made of. Communicator::exchange() hands out both classes.
#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "nibblas/context.h"
#include "nibblas/dist/shard.h"
#include "nibblas/tensor.h"

namespace nibblas::dist {

struct Job;

/// In one call, a rank can publish one part to each reader under each flag below this.
inline constexpr int kFlags = 128;
inline constexpr int kMaxTerms = 16;

/// Names a value that each rank stated.
enum class Term : int {};

/// What a rank tells the others before a call starts. All state the same kinds of term in the same
/// order, up to kMaxTerms. `what` names a term in errors, and must outlive the call.
class Terms {
 public:
  /// A value that must be the same on every rank.
  void same(std::string_view what, int64_t value) { same(what, value, nullptr); }
  template <class Enum>
    requires std::is_enum_v<Enum>
  void same(std::string_view what, Enum value) {
    same(what, static_cast<int64_t>(value), [](int64_t v) { return name(static_cast<Enum>(v)); });
  }
  /// The same, for a value that errors should show as label(value).
  void same(std::string_view what, int64_t value, std::string_view (*label)(int64_t));

  /// A value that may differ. See Window::told().
  Term tell(int64_t value);

  /// This rank's part of a length. The parts must add up to each rank's `total`, and start at
  /// multiples of `step`. It counts as two terms. See Window::shard().
  Term split(std::string_view what, int64_t part, int64_t total, int64_t step = 1);

  /// Adds room for a matrix to this rank's window. It may be allocated in up to kFlags pieces.
  void reserve(DType dtype, int64_t rows, int64_t columns);

  /// The call's context, as Window::context().
  const Context& context() const;

 private:
  friend class Communicator;
  friend Job& job_of(Terms& terms) { return terms.job_; }
  explicit Terms(Job& job) : job_(job) {}

  Job& job_;
};

/// This rank's memory for one call, and its view of the others'. A rank writes a part in its own
/// window and publishes it under a flag. A reader on the same host then reads it where it is; for
/// any other, it is sent. Parts are matrices of whole bytes with contiguous rows.
class Window {
 public:
  int rank() const;
  int size() const;
  /// Whether any part travels by message. It is the same on every rank.
  bool uses_messages() const;

  int64_t told(Term term, int rank) const;
  /// Where a rank's part of a split length lies.
  Interval shard(Term term, int rank) const;

  /// The call's context, with this rank's share of the threads. Operators that run under it keep
  /// messages moving between their tiles.
  const Context& context() const;

  /// A row-major matrix in this rank's window, out of what it reserved. It starts uninitialised.
  MutableTensorView allocate(DType dtype, int64_t rows, int64_t columns);

  /// Raises a flag at `reader`, which may be this rank. `part` lies in memory from allocate(), and
  /// must not change for the rest of the call. An empty part is ignored. It never waits.
  void publish(int reader, int flag, const TensorView& part);

  /// Says what `source` will publish here under a flag. Call it early, so that it can travel.
  void expect(int source, int flag, DType dtype, int64_t rows, int64_t columns);

  /// Whether all that is expected under the flag is here.
  bool arrived(int flag);
  /// Returns once it is. Throws TimeoutError if a rank stalls.
  void wait(int flag);
  /// An expected part, after waiting for its flag. It lasts until the call ends.
  TensorView part(int source, int flag);

 private:
  friend class Communicator;
  friend Job& job_of(Window& window) { return window.job_; }
  explicit Window(Job& job) : job_(job) {}

  Job& job_;
};

}  // namespace nibblas::dist
