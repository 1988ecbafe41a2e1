#pragma once

#include <taut/error.h>

#include "base/format.h"

namespace taut {

template <class... Arguments>
[[noreturn]] void fail(ErrorCode code, Pattern<Arguments...> pattern,
                       const Arguments&... arguments) {
  throw Error(code, taut::format(pattern, arguments...));
}

/// For a network that breaks a rule. The importer adds the node's name.
template <class... Arguments>
void expect_valid(bool holds, Pattern<Arguments...> pattern, const Arguments&... arguments) {
  if (!holds) fail(ErrorCode::invalid_model, pattern, arguments...);
}

/// For what no input can make false.
inline void invariant(bool holds, const char* what) {
  if (!holds) fail(ErrorCode::internal, "internal error: expected that {}", what);
}

/// Runs `body`, and puts `place()` in front of the message of any error.
template <class Place, class Body>
decltype(auto) with_place(const Place& place, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::cancelled) throw;
    fail(error.code(), "{}: {}", place(), error.what());
  }
}

}  // namespace taut
