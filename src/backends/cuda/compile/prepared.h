// Epilogues in two parts: a function that does the loads, and returns a function for the rest. A
// kernel can then wait for the loads, or reuse them, where it suits it.
#pragma once

#include "backends/cuda/compile/kernel_source.h"

namespace taut::cuda {

struct PreparedOptions {
  int lanes = 1;
  bool stores = true;
  int given = -1;  ///< A load for which the accumulators stand.
  std::string_view late_parameters = {};
};

/// The returned function takes the accumulators, whether to store, the overflow check and any late
/// parameters. It gives the last value that it would store.
void write_prepared(KernelSource& source, std::string_view signature, const loop::Nest& nest,
                    const PreparedOptions& options);

/// Whether the epilogue of a matmul, convolution or pool loads only numbers that are the same for
/// all rows or pixels, and stores floats, which it may quantize, or what the pool gave it.
bool is_channel_epilogue(const loop::Nest& epilogue, ir::Value anchor);

/// For such an epilogue, writes `name(vector)`, which is for so many channels from `vector * lanes`
/// on. Its late parameter is the row. If it stores nothing, it checks for no overflow either.
void write_channel_epilogue(KernelSource& source, std::string_view name, loop::Nest epilogue,
                            ir::Value anchor, int lanes, bool stores);

}  // namespace taut::cuda
