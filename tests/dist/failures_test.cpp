#include "dist/support.h"

namespace nibblas::dist {
namespace {

constexpr Kind kMxfp4{Format::mxfp4};

/// A good call of any operator on 2 rows a rank, unless a test changes something first.
struct Call {
  explicit Call(const Communicator& comm) : m(2 * comm.size()), rows(m) {}

  template <class Run>
  void with(Run run) const {
    const Values a(kind, {m, k}, 1, true);
    const Values b(kMxfp4, {n, b_k.value_or(k)}, 2, true);
    const Output out(dtype, rows, n);
    try {
      run(a.as_a(), b.as_b(), out);
    } catch (const ValueError&) {
      EXPECT_TRUE(has_bits_of(out, Output(dtype, rows, n))) << "the output was written";
      throw;
    }
  }
  void all_reduce(Communicator& comm, const Context& context = {}) const {
    with([&](const Operand& a, const Operand& b, const Output& out) {
      matmul_all_reduce(comm, a, b, out, options, context);
    });
  }
  void run(Communicator& comm, decltype(matmul_all_gather) call) const {
    with([&](const Operand& a, const Operand& b, const Output& out) {
      call(comm, a, b, out, {}, {});
    });
  }

  int64_t m, rows, n = 100, k = 64;
  std::optional<int64_t> b_k;
  Kind kind = kMxfp4;
  DType dtype = DType::float32;
  AllReduceOptions options;
};

TEST(Failures, OneRanksBadArgumentIsEveryRanksError) {
  on_both_transports([](MPI_Comm group, CommunicatorOptions options) {
    Communicator comm(group, options);
    const std::vector<float> floats(100);
    const auto with_rank_1 = [&](const std::function<void(Call&)>& change) {
      Call call(comm);
      if (comm.rank() == 1) change(call);
      call.all_reduce(comm);
    };
    const auto refuses = [&](const char* text, const std::function<void(Call&)>& change) {
      EXPECT_ERROR(with_rank_1(change), ValueError, text);
    };
    refuses("matmul_all_reduce: rank 1: ", [](Call& c) { c.b_k = 96; });
    refuses("rank 1: out has shape [1, 100]", [](Call& c) { c.rows = 1; });
    refuses("rank 1: shots must be", [](Call& c) { c.options.shots = 3; });
    refuses("rank 1: rounds must be", [](Call& c) { c.options.rounds = kMaxRounds + 1; });
    refuses("rank 1: tiling", [](Call& c) { c.options.matmul.tiling = Tiling{1, 1, 1}; });
    refuses("rank 1: an activation",
            [](Call& c) { c.options.matmul.activation = Activation::swiglu_oai; });
    refuses("rank 1: bias has shape",
            [&](Call& c) { c.options.matmul.bias = matrix_of(floats, 1, 9); });
    refuses("does not broadcast",
            [&](Call& c) { c.options.matmul.residual = matrix_of(floats, 1, 9); });
    refuses("rank 1: gamma has shape", [&](Call& c) {
      c.options.norm = RmsNorm{matrix_of(floats, 1, 9), {nullptr, DType::float32, {0}}};
    });
    refuses("disagree on N: 100 on rank 0, but 102 on rank 1", [](Call& c) { c.n = 102; });
    refuses("disagree on M", [](Call& c) { c.m = c.rows = 1; });
    refuses("float32 on rank 0, but bfloat16 on rank 1",
            [](Call& c) { c.dtype = DType::bfloat16; });
    refuses("disagree on rounds", [](Call& c) { c.options.rounds = 2; });
    refuses("the bias: missing on rank 0, but given on rank 1",
            [&](Call& c) { c.options.matmul.bias = matrix_of(floats, 1, 100); });
    const TensorView integers(floats.data(), DType::int32, {100});
    EXPECT_ERROR(with_rank_1([&](Call& c) { c.options.matmul.bias = integers; }), TypeError,
                 "rank 1: bias must be");
    EXPECT_ERROR(Call(comm).all_reduce(comm, {.threads = comm.rank() == 2 ? -1 : 1}), ValueError,
                 "rank 2: threads");
    try_all_reduce(comm, kMxfp4, kMxfp4, 1);
  });
}

TEST(Failures, PartsThatDoNotFitTogetherAreEveryRanksError) {
  on_both_transports([](MPI_Comm group, CommunicatorOptions options) {
    Communicator comm(group, options);
    const bool is_odd_one = comm.rank() == 1;
    Call call(comm);
    EXPECT_ERROR(call.run(comm, matmul_reduce_scatter), ValueError, "the rows of out add up to");
    EXPECT_ERROR(call.run(comm, matmul_all_gather), ValueError, "the rows of a add up to");
    EXPECT_ERROR(is_odd_one ? call.run(comm, matmul_all_gather) : call.all_reduce(comm), ValueError,
                 "rank 0 called matmul_all_reduce, but rank 1 called matmul_all_gather");
    call.rows = 2;
    call.k = 48;
    call.b_k = 48 * comm.size();
    EXPECT_ERROR(call.run(comm, all_to_all_matmul), ValueError, "rank 1's part of K starts at 48");
    call.kind = {is_odd_one ? Format::mxfp8 : Format::mxfp4};
    EXPECT_ERROR(call.run(comm, all_to_all_matmul), ValueError,
                 "mxfp4 on rank 0, but mxfp8 on rank 1");

    const Values a({Format::nvfp4}, {call.m, 48}, comm.rank(), true);
    const Values b(kMxfp4, {4, *call.b_k}, 1);
    EXPECT_ERROR(all_to_all_matmul(comm, a.as_a(), b.as_b(), Output(DType::float32, 2, 4)),
                 ValueError, "disagree on the global scales");
    const BlockTensor stack({Format::nvfp4, {call.m * comm.size(), 48}});
    EXPECT_ERROR(all_gather_matmul(comm, a.as_a(), a.as_b(),
                                   Output(DType::float32, stack.shape()[0], call.m), stack),
                 ValueError, "a global scale for each row");
    try_all_gather(comm, kMxfp4, kMxfp4, 1);
  });
}

TEST(Failures, ATilingThatNeedsTooMuchMemoryIsEveryRanksError) {
  // Nothing is read or written before the refusal, so one row stands for all.
  const std::vector<float> row(8192);
  const TensorView b(row.data(), DType::float32, {1, 8192, 8192}, {0, 1, 0});
  on_both_transports([&](MPI_Comm group, CommunicatorOptions communicator_options) {
    Communicator comm(group, communicator_options);
    Options options;
    if (comm.rank() == 1) options.matmul.tiling = Tiling{64, 8192, 8192};
    const auto out = [](int64_t rows) { return Tensor(DType::float32, {rows, 8192}); };
    const TensorView tall(row.data(), DType::float32, {64, 8192}, {0, 1});
    const char* text = "rank 1: tiling 48x8192x8192";
    const TensorView rows = slice(tall, 0, 0, 40);
    EXPECT_ERROR(matmul_all_reduce(comm, rows, select(b, 0, 0), out(40), {options.matmul}),
                 ValueError, text);
    // One rank's rows alone would fit.
    EXPECT_ERROR(all_gather_matmul(comm, slice(tall, 0, 0, 16), select(b, 0, 0),
                                   out(16 * comm.size()), options),
                 ValueError, "of scratch memory");
    const int64_t expert = 1;
    const Route route(comm, {&expert, DType::int64, {16, 1}, {0, 0}}, comm.size());
    EXPECT_ERROR(dispatch_matmul(comm, route, slice(tall, 0, 0, 16), b, out(route.rows()), options),
                 ValueError, "of scratch memory");
    try_all_reduce(comm, kMxfp4, kMxfp4, 1);
  });
}

TEST(Failures, BadRoutesAreEveryRanksError) {
  on_both_transports([](MPI_Comm group, CommunicatorOptions options) {
    Communicator comm(group, options);
    const int64_t id = comm.rank() == 2 ? 4 : 0;
    const TensorView ids(&id, DType::int64, {1, 1});
    EXPECT_ERROR(Route(comm, ids, 4), ValueError, "rank 2: token 0 chose expert 4");
    EXPECT_ERROR(Route(comm, ids, 5 + comm.rank()), ValueError,
                 "disagree on the number of experts");
    const Route first(comm, ids, 5);
    const Route second(comm, ids, 5);
    const Tensor x = random_floats(DType::float32, {1, 8}, 1);
    const Tensor out(DType::float32, {first.rows(), 8});
    EXPECT_ERROR(dispatch(comm, comm.rank() == 1 ? second : first, x, out), ValueError,
                 "ranks 0 and 1 disagree on the route");
    Communicator alone(MPI_COMM_SELF);
    EXPECT_ERROR(dispatch(alone, first, x, out), ValueError, "another communicator");
  });
}

/// Rank 1 stalls until the others have given up: before a call, or between its two flags.
void expect_timeout(MPI_Comm group, CommunicatorOptions options, bool is_in_call) {
  int rank = 0;
  MPI_Comm_rank(group, &rank);
  if (rank == 0) options.timeout = 1;  // the others hear of it from rank 0
  meet_idly(group);
  Communicator comm(group, options);
  const auto body = [&](Window& window) {
    const TensorView byte = window.allocate(DType::uint8, 1, 1);
    for (const int flag : {0, 1}) {
      if (flag == 1 && rank == 1 && is_in_call) meet_idly(group);
      for (int peer = 0; peer < window.size(); ++peer) {
        window.expect(peer, flag, DType::uint8, 1, 1);
        window.publish(peer, flag, byte);
      }
      window.wait(flag);
    }
  };
  // Rank 1 may find all that it needs for its own call, and then it fails in the next.
  const auto call = [&] {
    for (int i = 0; i < (rank == 1 ? 2 : 1); ++i)
      comm.exchange("stall", [](Terms& terms) { terms.reserve(DType::uint8, 1, 1); }, body);
  };
  if (rank == 1 && !is_in_call) meet_idly(group);
  EXPECT_ERROR(call(), TimeoutError, "stall: rank 0 waited 1 s for rank 1");
  if (rank != 1) meet_idly(group);
  EXPECT_ERROR(comm.all_gather(0), CommunicationError, "failed earlier: stall: rank 0 waited");
}

TEST(Failures, AStalledRankIsNamed) {
  // Each group waits out one timeout, side by side.
  for (const bool is_in_call : {false, true}) {
    in_groups({4}, [&](MPI_Comm group) {
      int rank = 0;
      MPI_Comm_rank(MPI_COMM_WORLD, &rank);
      expect_timeout(group, {.ranks_per_host = rank / 4}, is_in_call);
    });
  }
}

TEST(Failures, AnExceptionInTheMiddleOfACallReleasesTheOthers) {
  on_both_transports([](MPI_Comm group, CommunicatorOptions options) {
    Communicator comm(group, options);
    const auto body = [](Window& window) {
      if (window.rank() == 2) throw std::logic_error("stop");
      window.expect(2, 0, DType::uint8, 1, 1 << 20);
    };
    if (comm.rank() == 2) {
      EXPECT_ERROR(comm.exchange("test", [](Terms&) {}, body), std::logic_error, "stop");
    } else {
      EXPECT_ERROR(
          comm.exchange("test", [](Terms&) {}, body), CommunicationError, "rank 2 failed: stop");
    }
  });
}

TEST(Failures, ARankThatLeavesReleasesTheOthers) {
  on_both_transports([](MPI_Comm group, CommunicatorOptions options) {
    const auto leave = [&] {
      Communicator comm(group, options);
      if (comm.rank() != 1) comm.all_gather(0);
      if (comm.rank() == 1) throw CommunicationError("dropped the communicator");
    };
    EXPECT_ERROR(leave(), CommunicationError, "dropped the communicator");
    Communicator comm(group, options);
    EXPECT_ERROR(comm.rank() == 1 ? comm.close() : void(comm.all_gather(0)), ValueError,
                 "rank 1 called close");
    comm.close();
    EXPECT_ERROR(comm.all_gather(0), ValueError, "is closed");
  });
}

TEST(Failures, BadOptionsAreEveryRanksError) {
  on_both_transports([](MPI_Comm group, CommunicatorOptions options) {
    int rank = 0;
    MPI_Comm_rank(group, &rank);
    if (rank == 1) options.timeout = 0;
    EXPECT_ERROR(Communicator(group, options), ValueError, "rank 1: timeout must be");
  });
  EXPECT_ERROR(Communicator(MPI_COMM_NULL), ValueError, "is null");
}

}  // namespace
}  // namespace nibblas::dist
