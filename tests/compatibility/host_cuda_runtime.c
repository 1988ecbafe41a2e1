/* Takes the place of libcudart on a machine with no GPU, where Taut's addresses are the host's. */
#include <stdlib.h>
#include <string.h>

int cudaMalloc(void** memory, size_t bytes) { return posix_memalign(memory, 256, bytes); }

int cudaFree(void* memory) {
  free(memory);
  return 0;
}

int cudaMemcpy(void* to, const void* from, size_t bytes, int kind) {
  memcpy(to, from, bytes);
  return 0;
}

int cudaMemcpyAsync(void* to, const void* from, size_t bytes, int kind, void* stream) {
  return cudaMemcpy(to, from, bytes, kind);
}

int cudaStreamCreate(void** stream) {
  *stream = stream; /* any handle will do */
  return 0;
}

int cudaStreamSynchronize(void* stream) { return 0; }
int cudaStreamDestroy(void* stream) { return 0; }
