#include "dist/failure.h"

#include <algorithm>
#include <new>
#include <string>

#include "core/check.h"
#include "nibblas/dist/communicator.h"

namespace nibblas::dist {

Failure Failure::current(std::string_view prefix) {
  Failure failure{};
  const auto set = [&](Kind kind, std::string_view what) {
    const std::string text = std::format("{}{}", prefix, what);
    size_t length = std::min(text.size(), sizeof failure.message - 1);
    while (length > 0 && (text[length] & 0xC0) == 0x80) --length;  // keeps UTF-8 whole
    text.copy(failure.message, length);
    failure.kind = kind;
  };
  try {
    throw;
  } catch (const ValueError& error) {
    set(Kind::value, error.what());
  } catch (const TypeError& error) {
    set(Kind::type, error.what());
  } catch (const TimeoutError& error) {
    set(Kind::timeout, error.what());
  } catch (const CommunicationError& error) {
    set(Kind::communication, error.what());
  } catch (const std::bad_alloc&) {
    set(Kind::other, "out of memory");
  } catch (const std::exception& error) {
    set(Kind::other, error.what());
  } catch (...) {
    set(Kind::other, "an unknown exception");
  }
  return failure;
}

void Failure::raise(std::string_view prefix) const {
  const std::string text = std::format("{}{}", prefix, message);
  switch (kind) {
    case Kind::value: throw ValueError(text);
    case Kind::type: throw TypeError(text);
    case Kind::timeout: throw TimeoutError(text);
    case Kind::communication: throw CommunicationError(text);
    default: throw Error(text);
  }
}

}  // namespace nibblas::dist
