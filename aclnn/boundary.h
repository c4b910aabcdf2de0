// Where exceptions become status codes, and checked arguments become executors.
#pragma once

#include <format>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "aclnn/aclnn_base.h"
#include "nibblas/ascend.h"
#include "nibblas/error.h"

namespace nibblas::aclnn {

template <class Exception = ValueError, class... Args>
[[noreturn]] void fail(std::format_string<Args...> message, Args&&... args) {
  throw Exception(std::format(message, std::forward<Args>(args)...));
}

/// A failure with a status of its own. Any other Error means an invalid parameter.
struct StatusError : Error {
  StatusError(int status, const std::string& message) : Error(message), status(status) {}
  int status;
};

template <int kStatus>
struct Status : StatusError {
  explicit Status(const std::string& message) : StatusError(kStatus, message) {}
};

/// The runtime and the operators number the same failures differently.
struct Codes {
  int null;
  int invalid;
  int no_memory;
  int internal;
};
inline constexpr Codes kRuntime{ACL_ERROR_INVALID_PARAM, ACL_ERROR_INVALID_PARAM,
                                ACL_ERROR_BAD_ALLOC, ACL_ERROR_INTERNAL_ERROR};
inline constexpr Codes kOperator{ACLNN_ERR_PARAM_NULLPTR, ACLNN_ERR_PARAM_INVALID,
                                 ACLNN_ERR_RUNTIME_ERROR, ACLNN_ERR_INNER};

/// Keeps the message of the exception being handled for aclGetRecentErrMsg, and gives its status.
int report_exception(const char* function, const Codes& codes) noexcept;

template <class Body>
int guard(const char* function, const Codes& codes, Body body) noexcept {
  try {
    body();
    return 0;
  } catch (...) {
    return report_exception(function, codes);
  }
}

void check_not_null(std::initializer_list<std::pair<std::string_view, const void*>> arguments);

/// For what a device may well do, and this library does not.
[[noreturn]] void fail_as_unimplemented(std::string_view what);

/// The chip that NIBBLAS_SOC names, or null.
const ascend::Chip* chosen_chip();
bool chip_is(ascend::Generation generation);

/// What an executor does, in order. A step holds copies of its views, and any scratch that it
/// fills.
using Steps = std::vector<std::function<void()>>;

aclOpExecutor* make_executor(Steps steps);
void destroy_all_executors();

/// An operator's first phase. `plan` checks the arguments and adds the steps.
template <class Plan>
aclnnStatus prepare(const char* function, uint64_t* workspace_size, aclOpExecutor** executor,
                    Plan plan) noexcept {
  return guard(function, kOperator, [&] {
    check_not_null({{"workspaceSize", workspace_size}, {"executor", executor}});
    *workspace_size = 0;
    *executor = nullptr;
    Steps steps;
    plan(steps);
    *executor = make_executor(std::move(steps));
  });
}

aclnnStatus launch(const char* function, aclOpExecutor* executor, aclrtStream stream) noexcept;

/// Defines an operator's second phase.
#define NIBBLAS_SECOND_PHASE(function)                                                 \
  aclnnStatus function(void*, uint64_t, aclOpExecutor* executor, aclrtStream stream) { \
    return nibblas::aclnn::launch(__func__, executor, stream);                         \
  }

/// Throws unless the stream is null or live.
void check_stream(aclrtStream stream);

/// If `address` is in a block from aclrtMalloc or aclrtMallocHost, the bytes from there to its end.
std::optional<int64_t> bytes_allocated_at(const void* address);

}  // namespace nibblas::aclnn
