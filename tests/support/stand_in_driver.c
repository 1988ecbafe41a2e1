/* Takes the place of NVIDIA's driver. $GPUS has a letter for each GPU: g is a good one, o too old,
 * t a Turing, a an A100, r an RTX 30, s one that shares host memory, f full and b busy. Each that
 * is opened is named on stderr. With $TRACE, so are waits, launches of graphs, and conditional
 * nodes. With $TRAFFIC, so are allocations, copies, and the stream of each graph and event. Its own
 * streams are all 0. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char kind(int gpu) { return getenv("GPUS")[gpu]; }

int cuInit(unsigned flags) { return kind(0) == '\0' ? 100 : 0; }

int cuDriverGetVersion(int* version) {
  *version = getenv("CUDA") != NULL ? atoi(getenv("CUDA")) : 13000;
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = (int)strlen(getenv("GPUS"));
  return 0;
}

int cuDeviceGet(int* gpu, int index) {
  *gpu = index;
  return 0;
}

int cuDeviceGetName(char* name, int room, int gpu) {
  snprintf(name, room, "Stand-in %d", gpu);
  return 0;
}

int cuDeviceGetAttribute(int* value, int which, int gpu) {
  enum { kIntegrated = 18, kMajor = 75, kMinor };
  const char letter = kind(gpu);
  const int capability = letter == 'o'   ? 70
                         : letter == 't' ? 75
                         : letter == 'a' ? 80
                         : letter == 'r' ? 86
                                         : 90;
  *value = which == kMajor ? capability / 10 : which == kMinor ? capability % 10 : 1;
  if (which == kIntegrated) *value = letter == 's';
  return 0;
}

int cuDeviceTotalMem_v2(size_t* bytes, int gpu) {
  *bytes = 1 << 30;
  return 0;
}

/* $FREE is the free memory, in bytes. No allocation may be larger. */
static size_t free_bytes(void) { return getenv("FREE") != NULL ? atol(getenv("FREE")) : 1L << 40; }

int cuMemGetInfo_v2(size_t* free, size_t* total) {
  *free = *total = free_bytes();
  return 0;
}

int cuDevicePrimaryCtxRetain(void** context, int gpu) {
  fprintf(stderr, "opened GPU %d\n", gpu);
  *context = (char*)NULL + 1 + gpu;
  return kind(gpu) == 'f' ? 2 : (kind(gpu) == 'b' ? 46 : 0);
}

/* $CURRENT is the GPU whose primary context is current, or "own" for another context of GPU 0. */
static const char* current(void) { return getenv("CURRENT") != NULL ? getenv("CURRENT") : ""; }

int cuCtxGetCurrent(void** context) {
  *context =
      *current() == '\0' ? NULL : (char*)NULL + (*current() == 'o' ? 99 : 1 + atoi(current()));
  return 0;
}

int cuCtxGetDevice(int* gpu) {
  *gpu = atoi(current());
  return 0;
}

int cuDevicePrimaryCtxRelease_v2(int gpu) { return 0; }

int cuGetErrorString(int error, const char** text) {
  *text = error == 46 ? "busy or unavailable" : "some error";
  return 0;
}

int cuStreamSynchronize(void* stream) {
  if (getenv("TRACE") != NULL) fputs("waited\n", stderr);
  return 0;
}

int cuGraphLaunch(void* graph, void* stream) {
  if (getenv("TRACE") != NULL) fputs("launched a graph\n", stderr);
  if (getenv("TRAFFIC") != NULL) fprintf(stderr, "graph on stream %zu\n", (size_t)stream);
  return 0;
}

int cuEventRecord(void* event, void* stream) {
  if (getenv("TRAFFIC") != NULL) fprintf(stderr, "event on stream %zu\n", (size_t)stream);
  return 0;
}

struct ConditionalNode {
  int type, reserved[3];
  long long handle;
  int is_loop, size;
  void** bodies;
};

/* With $NO_CONDITIONALS it refuses. */
int cuGraphAddNode_v2(void** node, void* graph, void* before, void* edges, size_t count,
                      struct ConditionalNode* added) {
  static void* bodies[2];
  if (getenv("NO_CONDITIONALS") != NULL) return 801;
  if (getenv("TRACE") != NULL) fputs(added->is_loop ? "added WHILE\n" : "added IF\n", stderr);
  added->bodies = bodies;
  return 0;
}

/* Only with $COPIES, since some tests make up addresses. */
int cuMemcpyAsync(void* to, const void* from, size_t bytes, void* stream) {
  if (getenv("COPIES") != NULL) memmove(to, from, bytes);
  if (getenv("TRAFFIC") != NULL) fprintf(stderr, "copied %zu\n", bytes);
  return 0;
}

/* With $REFUSED_LAUNCH, the launch with that number fails. */
int cuLaunchKernelEx(void* config, void* function, void** arguments, void** extra) {
  static int count;
  ++count;
  return getenv("REFUSED_LAUNCH") != NULL && atoi(getenv("REFUSED_LAUNCH")) == count ? 701 : 0;
}

/* Stream 3 is being captured. */
int cuStreamIsCapturing(void* stream, int* status) {
  *status = stream == (void*)3;
  return 0;
}

int cuMemAlloc_v2(void** memory, size_t bytes) {
  if (bytes > free_bytes()) return 2;
  if (getenv("TRAFFIC") != NULL) fprintf(stderr, "allocated %zu\n", bytes);
  return (*memory = calloc(bytes, 1)) == NULL;
}

int cuMemHostAlloc(void** memory, size_t bytes, unsigned flags) {
  if (getenv("TRAFFIC") != NULL) fprintf(stderr, "pinned %zu\n", bytes);
  return (*memory = calloc(bytes, 1)) == NULL;
}
