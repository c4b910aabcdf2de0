#include <numeric>

#include "dist/support.h"

namespace nibblas::dist {
namespace {

using testing::ElementsAre;

TEST(Shard, CutsOnStepsAndLosesNothing) {
  EXPECT_THAT((std::vector{shard(2880, 4, 0, 32), shard(2880, 4, 1, 32), shard(2880, 4, 3, 32)}),
              ElementsAre(Interval{0, 736}, Interval{736, 1472}, Interval{2176, 2880}));
  for (const int64_t length : {int64_t{0}, int64_t{1}, int64_t{65}, int64_t{2880}, INT64_MAX}) {
    for (int ranks = 1; ranks <= 9; ++ranks) {
      int64_t end = 0;
      for (int rank = 0; rank < ranks; ++rank) {
        const Interval part = shard(length, ranks, rank, 32);
        EXPECT_TRUE(part.begin == end && (end % 32 == 0 || part.size() == 0));
        EXPECT_LT(part.size() - 64, shard(length, ranks, ranks - 1, 32).size());
        end = part.end;
      }
      EXPECT_EQ(end, length);
    }
  }
  EXPECT_ERROR(shard(4, 2, 2), ValueError, "no rank 2 among 2");
  EXPECT_ERROR(shard(4, 2, 0, 0), ValueError, "in steps of 0");
}

int32_t stamp(int call, int source, int64_t index) {
  return static_cast<int32_t>(index * 4096 + call * 16 + source);
}

/// Each rank gets one column of each rank's matrix.
void trade_columns(Window& window, int call, int64_t rows) {
  const int ranks = window.size();
  for (int source = 0; source < ranks; ++source) window.expect(source, 5, DType::int32, rows, 1);
  const MutableTensorView own = window.allocate(DType::int32, rows, ranks);
  for (int64_t i = 0; i < rows * ranks; ++i)
    static_cast<int32_t*>(own.data)[i] = stamp(call, window.rank(), i);
  for (int reader = 0; reader < ranks; ++reader)
    window.publish(reader, 5, slice(own, 1, reader, reader + 1));
  int64_t wrong = 0;
  for (int source = 0; source < ranks; ++source) {
    const TensorView part = window.part(source, 5);
    for (int64_t row = 0; row < rows; ++row) {
      const int32_t value = static_cast<const int32_t*>(part.data)[row * part.strides[0]];
      wrong += value != stamp(call, source, row * ranks + window.rank()) ? 1 : 0;
    }
  }
  EXPECT_EQ(wrong, 0);
}

TEST(Window, IsReusedAndGrowsFromCallToCall) {
  on_every_job([](Communicator& comm) {
    for (int call = 0; call < 40; ++call) {
      const int64_t rows = call % 10 == 9 ? 100 * call : call % 4;
      comm.exchange(
          "columns", [&](Terms& terms) { terms.reserve(DType::int32, rows, comm.size()); },
          [&](Window& window) { trade_columns(window, call, rows); });
    }
  });
}

TEST(Window, ReadersOnTheHostSeeTheWritersOwnMemory) {
  in_groups({2}, [](MPI_Comm group) {
    Communicator comm(group);
    comm.exchange(
        "in place", [](Terms& terms) { terms.reserve(DType::uint8, 2, 8); },
        [&](Window& window) {
          const int next = (window.rank() + 1) % window.size();
          const int previous = (window.rank() + window.size() - 1) % window.size();
          window.expect(previous, 0, DType::uint8, 2, 3);
          window.publish(next, 0, slice(window.allocate(DType::uint8, 2, 8), 1, 0, 3));
          const int64_t stride = window.part(previous, 0).strides[0];
          EXPECT_TRUE(stride == 8 || (stride == 3 && window.uses_messages()));
        });
  });
}

TEST(Window, RoundsTakeTheFirstStepThatCanRun) {
  Communicator comm(MPI_COMM_SELF);
  comm.start_timeline();
  comm.exchange(
      "order", [](Terms& terms) { terms.reserve(DType::uint8, 2, 1); },
      [](Window& window) {
        for (const int flag : {7, 8}) window.expect(0, flag, DType::uint8, 1, 1);
        const auto write = [&](int i) {
          window.publish(0, 7 + i, window.allocate(DType::uint8, 1, 1));
        };
        run_rounds(window, {{"read", 2, 7, [](int) {}}, {"write", 2, {}, write}});
      });
  std::vector<std::string> order;
  for (const Event& event : comm.stop_timeline()) {
    order.push_back(event.activity + std::to_string(event.round));
    EXPECT_LE(event.begin, event.end);
  }
  EXPECT_THAT(order, ElementsAre("agree0", "write0", "read0", "write1", "read1"));
}

TEST(Window, RefusesMisuse) {
  const auto run = [](const std::function<void(Window&)>& body) {
    Communicator(MPI_COMM_SELF)
        .exchange("misuse", [](Terms& t) { t.reserve(DType::uint8, 1, 8); }, body);
  };
  const auto refuses = [&](const char* text, const std::function<void(Window&)>& body) {
    EXPECT_ERROR(run(body), Error, text);
  };
  const uint8_t outside = 0;
  refuses("no room", [](Window& w) { w.allocate(DType::uint8, 1000, 1000); });
  refuses("as uint8", [](Window& w) { w.allocate(DType::e2m1, 1, 2); });
  refuses("no rank 1", [](Window& w) { w.expect(1, 0, DType::uint8, 1, 1); });
  refuses("0 to 127", [](Window& w) { w.wait(kFlags); });
  refuses("is not expected", [](Window& w) { w.part(0, 0); });
  refuses("no term 3", [](Window& w) { w.told(Term{3}, 0); });
  refuses("flags are 0 to",
          [](Window& w) { run_rounds(w, {{"step", 2, kFlags - 1, [](int) {}}}); });
  refuses("must lie in", [&](Window& w) { w.publish(0, 0, {&outside, DType::uint8, {1, 1}}); });
  refuses("contiguous rows",
          [](Window& w) { w.publish(0, 0, w.allocate(DType::uint8, 2, 2).transposed()); });
  refuses("already been published", [](Window& w) {
    for (int i = 0; i < 2; ++i) w.publish(0, 0, w.allocate(DType::uint8, 1, 1));
  });
  refuses("were expected", [](Window& w) {
    w.expect(0, 0, DType::uint8, 1, 2);
    w.publish(0, 0, w.allocate(DType::uint8, 1, 1));
  });
}

TEST(Communicator, RanksThatShareCoresShareTheThreads) {
  Communicator comm(MPI_COMM_WORLD);
  const std::vector<int64_t> threads = comm.all_gather(comm.threads());
  const int64_t hosts = comm.size() / comm.host_size();
  EXPECT_LE(std::reduce(threads.begin(), threads.end()),
            std::max<int64_t>(comm.size(), hosts * sysconf(_SC_NPROCESSORS_ONLN)));
  comm.exchange(
      "threads", [](Terms&) {}, [&](Window& w) { EXPECT_EQ(w.context().threads, comm.threads()); });
  EXPECT_EQ(Communicator(MPI_COMM_SELF).threads(), available_threads());
}

TEST(Communicator, KeepsTheCallersMessagesMovingAndApart) {
  on_both_transports([](MPI_Comm group, CommunicatorOptions options) {
    Communicator comm(group, options);
    std::vector<char> message(1 << 20, comm.rank() == 1 ? 'x' : 0);
    const int size = static_cast<int>(message.size());
    MPI_Request request = MPI_REQUEST_NULL;
    if (comm.rank() == 0)
      MPI_Irecv(message.data(), size, MPI_CHAR, MPI_ANY_SOURCE, MPI_ANY_TAG, group, &request);
    comm.all_gather(0);
    // Rank 1 joins the next call only once rank 0, which is waiting in it, has taken the message.
    if (comm.rank() == 1) MPI_Ssend(message.data(), size, MPI_CHAR, 0, 0, group);
    EXPECT_EQ(comm.all_gather(10 * comm.rank())[2], 20);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(message.back(), comm.rank() < 2 ? 'x' : 0);
  });
}

}  // namespace
}  // namespace nibblas::dist
