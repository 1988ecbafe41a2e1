// A constant's values, from the forms in which the converter stores them.
#pragma once

#include "base/file.h"
#include "mindspore/contents.h"

namespace taut::mindspore {

/// It points into `file`, unless it is float16, which becomes float32.
Tensor plain_weights(const StoredTensor& tensor, const SharedBytes& file);

/// As float32, which is how MindSpore Lite runs them. `axis` is that of the channels.
Tensor dequantized_weights(const StoredTensor& tensor, int64_t axis, Buffer& buffer);

}  // namespace taut::mindspore
