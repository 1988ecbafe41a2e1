#include <taut/error.h>
#include <taut/logger.h>

#include <cstdint>

#include "fuzz.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer looks for this name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace taut;
  set_logger({});
  try {
    fuzz::try_out({{reinterpret_cast<const char*>(data), size}, nullptr});
  } catch (const Error& error) {
    fuzz::expect(error.code() != ErrorCode::internal, error.what());
  }
  return 0;
}
