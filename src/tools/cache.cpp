#include <taut/builder.h>

#include "tools/config.h"
#include "tools/console.h"

namespace taut::tools {

void merge_caches(const Options& options) {
  const std::string into = make_config(options.build).timing_cache;
  for (const std::string& from : options.caches)
    say("{}: {} new entries from {}", into, merge_timing_cache(from, into), from);
}

}  // namespace taut::tools
