#include "boundary.h"

#include <cstdio>
#include <cstdlib>
#include <memory>

#include "handles.h"

namespace nibblas::aclnn {
namespace {

struct NullPointer : Error {
  using Error::Error;
};

struct Executor {
  Steps steps;
  bool repeatable = false;
};

Handles<std::shared_ptr<Executor>> executors("executor");

// Not a string, so that running out of memory can be reported too.
thread_local char recent_error[1024];

}  // namespace

int report_exception(const char* function, const Codes& codes) noexcept {
  const auto report = [&](int status, const char* cause) {
    std::snprintf(recent_error, sizeof recent_error, "%s: %s", function, cause);
    return status;
  };
  try {
    throw;
  } catch (const StatusError& error) {
    return report(error.status, error.what());
  } catch (const NullPointer& error) {
    return report(codes.null, error.what());
  } catch (const Error& error) {
    return report(codes.invalid, error.what());
  } catch (const std::bad_alloc&) {
    return report(codes.no_memory, "out of memory");
  } catch (const std::exception& error) {
    return report(codes.internal, error.what());
  } catch (...) {
    return report(codes.internal, "unknown exception");
  }
}

void check_not_null(std::initializer_list<std::pair<std::string_view, const void*>> arguments) {
  for (const auto& [name, pointer] : arguments) {
    if (pointer == nullptr) fail<NullPointer>("{} is a null pointer", name);
  }
}

void fail_as_unimplemented(std::string_view what) { fail("nibblas does not implement {}", what); }

const ascend::Chip* chosen_chip() {
  const char* name = std::getenv("NIBBLAS_SOC");
  try {
    return name == nullptr || *name == 0 ? nullptr : &ascend::find_chip(name);
  } catch (const ValueError& error) {
    fail("NIBBLAS_SOC: {}", error.what());
  }
}

bool chip_is(ascend::Generation generation) {
  const ascend::Chip* chip = chosen_chip();
  return chip != nullptr && chip->generation == generation;
}

aclOpExecutor* make_executor(Steps steps) {
  return static_cast<aclOpExecutor*>(
      executors.add(std::make_shared<Executor>(Executor{std::move(steps)})));
}

void destroy_all_executors() { executors.clear(); }

aclnnStatus launch(const char* function, aclOpExecutor* executor, aclrtStream stream) noexcept {
  return guard(function, kOperator, [&] {
    check_not_null({{"executor", executor}});
    const std::shared_ptr<Executor> work = executors.at(executor);
    if (!work->repeatable) executors.remove(executor);
    check_stream(stream);
    for (const auto& step : work->steps) step();
  });
}

}  // namespace nibblas::aclnn

using namespace nibblas::aclnn;

const char* aclGetRecentErrMsg() { return recent_error[0] == 0 ? nullptr : recent_error; }

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor) {
  return guard(__func__, kOperator, [&] {
    check_not_null({{"executor", executor}});
    executors.at(executor)->repeatable = true;
  });
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) {
  return guard(__func__, kOperator, [&] {
    if (executor != nullptr) executors.remove(executor);
  });
}
