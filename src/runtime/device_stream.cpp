#include <taut/stream.h>

#include "runtime/backend.h"
#include "runtime/worker.h"

namespace taut {

DeviceStream::DeviceStream(Device device)
    : queue_(runtime::backend_for(device).create_queue({})),
      worker_(std::make_shared<runtime::Worker>()) {}

DeviceStream::operator Stream() const { return queue_->stream(); }

void DeviceStream::copy(void* to, const void* from, std::int64_t bytes) const {
  if (bytes < 0) fail(ErrorCode::invalid_argument, "cannot copy {} bytes", bytes);
  if (bytes > 0) queue_->copy(to, from, bytes, queue_->stream(), false);
}

void DeviceStream::synchronize() const { queue_->wait(); }

void DeviceStream::follow(Stream other) const { queue_->follow(other); }

void DeviceStream::submit_job(std::function<void()> job) const { worker_->post(std::move(job)); }

}  // namespace taut
