// The private extension behind nibblas.dist. Arrays and block tensors are _core's own classes.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "nibblas/dist/dist.h"
#include "released.h"

namespace nibblas::python {
namespace {

using dist::Communicator;
using dist::Route;

/// Ranks collect garbage at different times, so only close() may wait for the others.
struct Handle {
  Handle(int fortran_handle, double timeout, int ranks_per_host, int64_t max_shared_bytes) {
    int is_initialized = 0;
    MPI_Initialized(&is_initialized);
    if (is_initialized == 0) {
      fail("the MPI that nibblas was built with is not initialized: does mpi4py use another?");
    }
    const nb::gil_scoped_release no_gil;
    comm = std::make_unique<Communicator>(
        MPI_Comm_f2c(fortran_handle),
        dist::CommunicatorOptions{timeout, ranks_per_host, max_shared_bytes});
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    if (!is_closed) static_cast<void>(comm.release());
  }

  std::unique_ptr<Communicator> comm;
  bool is_closed = false;
};

/// Stands in for this rank's call, so that every rank throws the exception that is being handled.
[[noreturn]] void refuse(Handle& handle, std::string_view name) {
  const nb::gil_scoped_release no_gil;
  handle.comm->exchange(name, [](dist::Terms&) { throw; }, [](dist::Window&) {});
  throw;
}

/// convert() reads the arguments, and returns the call to make with them.
template <class Convert>
auto collective(Handle& handle, std::string_view name, Threads threads, Convert convert) {
  std::optional<decltype(convert())> call;
  try {
    released(threads, [](const Context&) {});
    call.emplace(convert());
  } catch (...) {
    refuse(handle, name);
  }
  return released(threads, [&](const Context& context) { return (*call)(*handle.comm, context); });
}

Operand operand_of(nb::handle operand) {
  if (nb::isinstance<Blocks>(operand)) return nb::cast<const Blocks&>(operand).view;
  if (nb::isinstance<Array>(operand)) return nb::cast<const Array&>(operand).view;
  return nb::cast<const Prepacked&>(operand);
}

std::optional<TensorView> view_of(nb::handle array) {
  return array.is_none() ? std::nullopt : std::optional(nb::cast<const Array&>(array).view);
}

MutableTensorView output_of(const Array& out) {
  if (!out.writable) fail("out is read-only");
  return {const_cast<void*>(out.view.data), out.view.dtype, out.view.shape, out.view.strides};
}

/// New rows in the format of a block tensor.
struct Rows {
  BlockTensor tensor;
};

dist::MutableOperand rows_output(nb::handle out) {
  if (nb::isinstance<Rows>(out)) return MutableBlockView(nb::cast<const Rows&>(out).tensor);
  return output_of(nb::cast<const Array&>(out));
}

/// `options` is (bias, residual, activation, accumulate, tiling, rounds).
dist::Options options_of(const nb::tuple& options) {
  return {{view_of(options[0]), optional_parsed(options[4], "tiling", parse_tiling),
           view_of(options[1]),
           optional_parsed(options[2], "activation", parse_activation).value_or(Activation::none),
           parsed(options[3], "accumulate", parse_accumulate)},
          optional_argument<int>(options[5], "rounds").value_or(0)};
}

using Operator = void (*)(Communicator&, const Operand&, const Operand&, const MutableTensorView&,
                          const dist::Options&, const Context&);

template <Operator kOperator>
void multiply(Handle& handle, std::string_view name, nb::handle a, nb::handle b, const Array& out,
              const nb::tuple& options, Threads threads) {
  collective(handle, name, threads, [&] {
    return [a = operand_of(a), b = operand_of(b), out = output_of(out),
            options = options_of(options)](Communicator& comm, const Context& context) {
      kOperator(comm, a, b, out, options, context);
    };
  });
}

void all_gather_matmul(Handle& handle, std::string_view name, nb::handle a, nb::handle b,
                       const Array& out, const nb::tuple& options, Threads threads,
                       nb::handle gathered) {
  if (gathered.is_none())
    return multiply<dist::all_gather_matmul>(handle, name, a, b, out, options, threads);
  collective(handle, name, threads, [&] {
    return
        [a = operand_of(a), b = operand_of(b), out = output_of(out), rows = rows_output(gathered),
         options = options_of(options)](Communicator& comm, const Context& context) {
          dist::all_gather_matmul(comm, a, b, out, rows, options, context);
        };
  });
}

void all_reduce(Handle& handle, std::string_view name, nb::handle a, nb::handle b, const Array& out,
                const nb::tuple& options, Threads threads, nb::handle shots, const Array* gamma,
                const Array* normed, nb::handle epsilon) {
  collective(handle, name, threads, [&] {
    const auto [matmul, rounds] = options_of(options);
    dist::AllReduceOptions all{matmul, rounds, optional_argument<int>(shots, "shots").value_or(0)};
    if (gamma != nullptr)
      all.norm = {gamma->view, output_of(*normed), argument<double>(epsilon, "epsilon")};
    return [a = operand_of(a), b = operand_of(b), out = output_of(out), all](
               Communicator& comm, const Context& context) {
      dist::matmul_all_reduce(comm, a, b, out, all, context);
    };
  });
}

Route make_route(Handle& handle, const Array& ids, nb::handle experts) {
  return collective(handle, "Route", nb::none(), [&] {
    return [&ids, count = argument<int>(experts, "experts")](Communicator& comm,
                                                             const Context& context) {
      return Route(comm, ids.view, count, context);
    };
  });
}

void dispatch(Handle& handle, const Route& route, nb::handle x, nb::handle out, Threads threads) {
  collective(handle, "dispatch", threads, [&] {
    return [&route, x = operand_of(x), out = rows_output(out)](Communicator& comm,
                                                               const Context& context) {
      dist::dispatch(comm, route, x, out, context);
    };
  });
}

void combine(Handle& handle, const Route& route, const Array& y, nb::handle weights,
             const Array& out, Threads threads) {
  collective(handle, "combine", threads, [&] {
    return [&route, &y, weights = view_of(weights), out = output_of(out)](Communicator& comm,
                                                                          const Context& context) {
      dist::combine(comm, route, y.view, weights, out, context);
    };
  });
}

void dispatch_matmul(Handle& handle, std::string_view name, nb::handle a, nb::handle b,
                     const Array& out, const nb::tuple& options, Threads threads,
                     const Route& route) {
  collective(handle, name, threads, [&] {
    return [&route, a = operand_of(a), b = operand_of(b), out = output_of(out),
            options = options_of(options)](Communicator& comm, const Context& context) {
      dist::dispatch_matmul(comm, route, a, b, out, options, context);
    };
  });
}

void matmul_combine(Handle& handle, std::string_view name, nb::handle a, nb::handle b,
                    const Array& out, const nb::tuple& options, Threads threads, const Route& route,
                    nb::handle weights) {
  collective(handle, name, threads, [&] {
    return [&route, a = operand_of(a), b = operand_of(b), weights = view_of(weights),
            out = output_of(out),
            options = options_of(options)](Communicator& comm, const Context& context) {
      dist::matmul_combine(comm, route, a, b, weights, out, options, context);
    };
  });
}

Rows empty_rows(const Blocks& like, int64_t rows) {
  BlockSpec spec{like.view.format, {rows, like.view.shape().back()}};
  if (spec.format == Format::nvfp4) spec.global_scope = GlobalScope::row;
  return {BlockTensor(spec)};
}

nb::list stop_timeline(Handle& handle) {
  const auto seconds = [](auto time) {
    return std::chrono::duration<double>(time.time_since_epoch()).count();
  };
  nb::list events;
  for (const dist::Event& event : handle.comm->stop_timeline())
    events.append(
        nb::make_tuple(event.activity, event.round, seconds(event.begin), seconds(event.end)));
  return events;
}

void refuse_with(Handle& handle, std::string_view name, nb::handle error) {
  try {
    const std::string text = nb::str(error).c_str();
    if (PyErr_GivenExceptionMatches(error.ptr(), PyExc_TypeError) != 0) throw TypeError(text);
    if (PyErr_GivenExceptionMatches(error.ptr(), PyExc_ValueError) != 0) throw ValueError(text);
    throw Error(nb::repr(error).c_str());
  } catch (...) {
    refuse(handle, name);
  }
}

void bind_communicator(nb::module_& module) {
  nb::class_<Handle>(module, "Communicator")
      .def(nb::init<int, double, int, int64_t>())
      .def_prop_ro("rank", [](const Handle& h) { return h.comm->rank(); })
      .def_prop_ro("size", [](const Handle& h) { return h.comm->size(); })
      .def_prop_ro("host_size", [](const Handle& h) { return h.comm->host_size(); })
      .def_prop_ro("threads", [](const Handle& h) { return h.comm->threads(); })
      .def("all_gather",
           [](Handle& h, int64_t value) {
             return released(nb::none(),
                             [&](const Context& c) { return h.comm->all_gather(value, c); });
           })
      .def("refuse", refuse_with)
      .def("start_timeline", [](Handle& h) { h.comm->start_timeline(); })
      .def("stop_timeline", stop_timeline)
      .def("abandon", [](Handle& h, std::string_view reason) { h.comm->abandon(reason); })
      .def("close", [](Handle& h) {
        const nb::gil_scoped_release no_gil;
        h.comm->close();
        h.is_closed = true;
      });
}

}  // namespace
}  // namespace nibblas::python

NB_MODULE(_dist, module) {
  using namespace nibblas;
  using namespace nibblas::python;

  const nb::exception<dist::CommunicationError> failed(module, "CommunicationError",
                                                       PyExc_RuntimeError);
  const nb::exception<dist::TimeoutError> timed_out(
      module, "TimeoutError", nb::make_tuple(failed, nb::handle(PyExc_TimeoutError)));
  bind_communicator(module);
  nb::class_<Route>(module, "Route")
      .def_prop_ro("tokens", &Route::tokens)
      .def_prop_ro("rows", &Route::rows)
      .def_prop_ro("group_sizes", [](const Route& route) {
        return std::vector(route.group_sizes().begin(), route.group_sizes().end());
      });
  nb::class_<Rows>(module, "Rows").def("blocks", [](const Rows& r) {
    return Blocks::owning(r.tensor);
  });
  module.def("shard", [](int64_t length, int ranks, int rank, int64_t step) {
    const dist::Interval part = dist::shard(length, ranks, rank, step);
    return std::pair(part.begin, part.end);
  });

  def(module, "empty_rows", empty_rows);
  def(module, "all_gather_matmul", python::all_gather_matmul);
  def(module, "matmul_reduce_scatter", multiply<dist::matmul_reduce_scatter>);
  def(module, "matmul_all_reduce", all_reduce);
  def(module, "matmul_all_gather", multiply<dist::matmul_all_gather>);
  def(module, "matmul_all_to_all", multiply<dist::matmul_all_to_all>);
  def(module, "all_to_all_matmul", multiply<dist::all_to_all_matmul>);
  def(module, "route", make_route);
  def(module, "dispatch", python::dispatch);
  def(module, "combine", python::combine);
  def(module, "dispatch_matmul", python::dispatch_matmul);
  def(module, "matmul_combine", python::matmul_combine);
}
