// One HTML file that shows a plan's steps, their times and their memory.
#pragma once

#include <span>

#include "base/json.h"
#include "tools/subject.h"

namespace taut::tools {

struct PageFile {
  std::string_view name, text;
};

/// Those of the folder `files`.
std::span<const PageFile> page_files();

/// Runs and times the workload. `comparison` is null, or the report of `taut compare`.
void write_page(const Workload& workload, const Options& options, const Json& comparison = {});

}  // namespace taut::tools
