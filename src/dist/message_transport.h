// Between hosts, a part is a train of non-blocking MPI messages, with its flag in their tag. They
// start and end in the library's own memory: one that cannot be cancelled must never outlive its
// buffer.
#pragma once

#include <mpi.h>

#include <memory>
#include <vector>

#include "dist/buffer.h"
#include "dist/transport.h"

namespace nibblas::dist {

/// No part has this tag.
inline constexpr int kFailureTag = 32767;

class MessageTransport final : public Transport {
 public:
  explicit MessageTransport(MPI_Comm comm) : comm_(comm) {}

  /// Forgets the last call's parts. Requires idle().
  void start_call();
  /// Lets MPI move what it can.
  void progress(bool shares_core);
  bool idle() const { return trains_.empty(); }
  /// The ranks that a message is still going to or coming from.
  std::vector<int> busy_peers() const;
  /// Gives up on every message.
  void abandon();

  void publish(const Address& to, const Part& part) override;
  void expect(const Address& from, Part& part) override;
  bool poll(const Address&, Part& part) override { return part.data != nullptr; }

 private:
  struct Train {
    Address address;
    Part part;
    Part* expected = nullptr;  ///< Null if it is outgoing.
    int64_t rows_per_message = 0;
    size_t next = 0;  ///< The message after its head, in requests_.
    int64_t rows_done = 0;
  };

  uint8_t* take_landing(int64_t bytes);
  void start(Train train);
  void finish_message(Train& train, const MPI_Status& status);
  /// Returns whether any message was finished.
  bool test_heads();

  MPI_Comm comm_;
  std::vector<MPI_Request> requests_;
  std::vector<Train> trains_;
  std::vector<MPI_Request> heads_;  ///< The oldest unfinished message of each train.
  std::vector<int> finished_;
  std::vector<MPI_Status> statuses_;

  /// Parts land one after another. Those that do not fit get blocks of their own, and the next call
  /// has room for them.
  Buffer landing_;
  int64_t used_ = 0;
  std::vector<std::shared_ptr<void>> overflow_;
};

}  // namespace nibblas::dist
