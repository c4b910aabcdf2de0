// Between the ranks of one host, nothing is copied. Each rank has
//
//   control   [terms of even calls][terms of odd calls][slot of (source, flag)]...
//   data      the parts that it publishes
//
// To publish is to describe a part in a slot of the reader's, and then to store the call's number
// there with release order; the reader loads it with acquire order. Numbers only grow, so no flag
// is ever cleared. No rank writes data or slots in call n + 1 before it has every rank's terms for
// it, which each gave after its last read of call n. The terms themselves are written before that,
// so they alternate between two places.
#pragma once

#include <mpi.h>

#include <vector>

#include "dist/segment.h"
#include "dist/transport.h"

namespace nibblas::dist {

inline constexpr int kTermsBytes = 640;

class SharedTransport final : public Transport {
 public:
  /// Collective. `host` is a part of `all`.
  SharedTransport(MPI_Comm all, MPI_Comm host);
  /// Collective.
  void free();

  /// The ranks of this host.
  const std::vector<int>& members() const { return members_; }
  uint8_t* terms(uint64_t call) const { return control_.of(own_) + call % 2 * kTermsBytes; }
  uint8_t* data() const { return data_.of(own_); }

  /// The size of each member's data.
  const std::vector<int64_t>& capacities() const { return capacities_; }
  /// Collective. The contents are lost.
  void resize(const std::vector<int64_t>& capacities);

  void publish(const Address& to, const Part& part) override;
  void expect(const Address&, Part&) override {}
  bool poll(const Address& from, Part& part) override;

 private:
  struct Slot;
  Slot& slot(int reader, int source, int flag) const;
  uintptr_t origin(int source, int flag) const;

  MPI_Comm host_;
  int own_;
  std::vector<int> members_;
  std::vector<int> host_ranks_;  ///< By rank in the whole job.
  std::vector<int64_t> capacities_;
  Segment control_;
  Segment data_;
};

}  // namespace nibblas::dist
