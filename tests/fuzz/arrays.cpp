#include "tools/arrays.h"

#include "base/tensor.h"
#include "fuzz.h"

void taut::fuzz::try_out(const SharedBytes& bytes) {
  const auto read = [](std::string_view array) {
    const Tensor tensor = tools::parse_npy(array);
    expect(identical(tools::parse_npy(tools::format_npy(tensor)), tensor), "it is not read back");
  };
  if (!bytes.view.starts_with("PK")) return read(bytes.view);
  for (const auto& member : tools::parse_npz(bytes.view, "")) read(member.second);
}
