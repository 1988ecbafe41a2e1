#include "base/fork.h"

#include <dlfcn.h>
#include <pthread.h>

namespace taut {
namespace {

/// Guards read and a fork writes. Writers come first, or busy threads would hold a fork off.
constexpr pthread_rwlock_t kOpenGate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t gate = kOpenGate;
thread_local int guards = 0;
int depth = 0;

/// GNU's OpenMP keeps a pool for each thread, and in a child waits for ever on the pool's threads.
/// The CPU back end ends that pool before a fork, but a child may be the first to load the back
/// end, and then share the program's OpenMP: PyTorch's, for example.
void end_programs_openmp_pool() {
  constexpr int kSoftPause = 1;
  void* const pause = dlsym(RTLD_DEFAULT, "omp_pause_resource_all");
  if (pause != nullptr) reinterpret_cast<int (*)(int)>(pause)(kSoftPause);
}

// A library may start a program under a guard, as NVIDIA's driver does. That cannot wait for
// itself.
void before_fork() {
  end_programs_openmp_pool();
  if (guards == 0) pthread_rwlock_wrlock(&gate);
}

void in_parent() {
  if (guards == 0) pthread_rwlock_unlock(&gate);
}

void in_child() {
  ++depth;
  gate = kOpenGate;  // it knows its owner by an ID that the thread does not keep
  if (guards > 0) pthread_rwlock_rdlock(&gate);
}

[[maybe_unused]] const int registered = pthread_atfork(before_fork, in_parent, in_child);

}  // namespace

int fork_depth() { return depth; }

ForkGuard::ForkGuard() {
  if (guards++ == 0) pthread_rwlock_rdlock(&gate);
}

ForkGuard::~ForkGuard() {
  if (--guards == 0) pthread_rwlock_unlock(&gate);
}

}  // namespace taut
