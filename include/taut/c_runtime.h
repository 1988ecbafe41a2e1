/* The part of Taut's C interface that loads and runs plans. It needs only libtaut_runtime. Each
 * function behaves like the C++ call of the same name, which the C++ headers document.
 *
 * - A function that can fail returns a status. After a failure, no result is set, and
 *   `taut_last_error` gives the reason.
 * - Every struct except TautDevice begins with `struct_size`, which the caller sets to its
 *   `sizeof`. Structs grow only at their ends, and 0 or NULL is always a member's default.
 * - Release each handle with its `destroy` function, in any order.
 * - Release a result named `made` with `taut_free`, which also frees everything that it points to.
 *   Such a result is read-only, except for its tensors' elements.
 * - `taut_free` and the `destroy` functions accept NULL.
 * - A function keeps no pointer that it is given, unless its comment says so.
 * - Strings are null-terminated. */
#pragma once

#include <taut/c_types.h>
#include <taut/plugin_api.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using) */

const char* taut_version(void);
/* Returns the message of this thread's last failure, which is valid until its next failure. */
const char* taut_last_error(void);
void taut_free(const void* made);

enum { TAUT_VERBOSE, TAUT_INFO, TAUT_WARNING };
/* Sets the logger of the whole process. Once this returns, the old logger is no longer called. NULL
 * discards all messages. */
TautStatus taut_set_logger(void (*log)(void* user, int32_t severity, const char* message),
                           void* user);

TautStatus taut_register_plugin(const TautPlugin* plugin);
TautStatus taut_load_plugins(const char* path);

/* ---- Devices, their memory and their streams. */

/* Parses "auto", "cpu", "cuda" or "cuda:N". */
TautStatus taut_device_parse(const char* text, TautDevice* device);
TautStatus taut_device_query(TautDevice device, const TautDeviceInfo** made);

typedef struct TautBuffer TautBuffer;

TautStatus taut_buffer_create(TautDevice device, int64_t bytes, TautBuffer** buffer);
void taut_buffer_destroy(TautBuffer* buffer);
void* taut_buffer_data(const TautBuffer* buffer);
/* These return when the copy is complete. They do not wait for work on any stream. */
TautStatus taut_buffer_upload(TautBuffer* buffer, const void* host, int64_t bytes);
TautStatus taut_buffer_download(const TautBuffer* buffer, void* host, int64_t bytes);

typedef struct TautStream TautStream;

TautStatus taut_stream_create(TautDevice device, TautStream** stream);
void taut_stream_destroy(TautStream* stream);
/* Returns the cudaStream_t, which is what the context functions take. */
void* taut_stream_handle(const TautStream* stream);
/* Enqueues a copy on the stream. Each pointer may be to host or device memory. */
TautStatus taut_stream_copy(const TautStream* stream, void* to, const void* from, int64_t bytes);
TautStatus taut_stream_synchronize(const TautStream* stream);
/* If this succeeds, `job` is called once, on the stream's thread, after the earlier jobs. */
TautStatus taut_stream_submit_job(const TautStream* stream, void (*job)(void* user), void* user);

/* ---- Tensors. The tensors that these functions return are dense, and on the host. */

TautStatus taut_storage_bytes(TautDataType type, int64_t count, int64_t* bytes);
/* The result is always a copy. */
TautStatus taut_tensor_cast(const TautTensor* tensor, TautDataType type, const TautTensor** made);
/* Returns two tensors: the values of all the tensors end to end, and their shapes. */
TautStatus taut_sequence_pack(const TautTensor* tensors, size_t count, TautDataType type,
                              size_t rank, const TautTensorList** made);
TautStatus taut_sequence_unpack(const TautTensor* elements, const TautTensor* shapes,
                                const TautTensorList** made);

/* ---- Plans and engines, which threads may share. */

typedef struct TautPlan TautPlan;

TautStatus taut_plan_load(const char* path, TautPlan** plan);
TautStatus taut_plan_deserialize(const void* data, size_t bytes, TautPlan** plan);
void taut_plan_destroy(TautPlan* plan);
TautStatus taut_plan_save(const TautPlan* plan, const char* path);
TautStatus taut_plan_serialize(const TautPlan* plan, const TautBytes** made);
TautStatus taut_plan_describe(const TautPlan* plan, const TautDescription** made);

/* Any thread may call the two functions, until the engine or context that was given the allocator,
 * and all contexts made from it, are destroyed. `allocate` returns memory aligned to 256 bytes on a
 * GPU and 64 on the CPU, or NULL if there is not enough. */
typedef struct {
  size_t struct_size;
  void* (*allocate)(void* user, int64_t bytes);
  void (*deallocate)(void* user, void* memory, int64_t bytes);
  void* user;
} TautAllocator;

typedef struct {
  size_t struct_size;
  const TautAllocator* allocator;
  /* How much of a GPU's memory the weights may take, such as "25%", "2GiB" or "auto". The rest are
   * streamed from host memory. NULL keeps them all on the GPU. */
  const char* weight_budget;
} TautEngineOptions;

typedef struct TautEngine TautEngine;

/* `options` may be NULL. */
TautStatus taut_engine_create(const TautPlan* plan, TautDevice device,
                              const TautEngineOptions* options, TautEngine** engine);
void taut_engine_destroy(TautEngine* engine);
TautDevice taut_engine_device(const TautEngine* engine);
/* The description has only the inputs, optional inputs, outputs and watchable tensors. */
TautStatus taut_engine_describe(const TautEngine* engine, const TautDescription** made);
/* Reads only the names and shapes of the inputs. */
TautStatus taut_engine_needed_memory_bytes(const TautEngine* engine, const TautTensor* inputs,
                                           size_t input_count, int64_t* bytes);

/* ---- Communicators. A timeout of 0 means 60 seconds. */

typedef struct TautCommunicator TautCommunicator;

/* `device` may be NULL. */
TautStatus taut_communicator_world(const TautDevice* device, double timeout_seconds,
                                   TautCommunicator** communicator);
TautStatus taut_communicator_from_nccl(void* nccl, TautDevice device, double timeout_seconds,
                                       TautCommunicator** communicator);
TautStatus taut_communicator_from_mpi(int32_t mpi, double timeout_seconds,
                                      TautCommunicator** communicator);
void taut_communicator_destroy(TautCommunicator* communicator);
int32_t taut_communicator_rank(const TautCommunicator* communicator);
int32_t taut_communicator_size(const TautCommunicator* communicator);
TautDevice taut_communicator_device(const TautCommunicator* communicator);

/* ---- Contexts, which one thread uses at a time. A `stream` is a cudaStream_t. */

typedef struct {
  size_t struct_size;
  int32_t threads, no_cuda_graphs, nvtx;
  const TautAllocator* allocator;
  /* Returns device memory, aligned to 16 bytes, for an output that is not bound. */
  void* (*allocate_output)(void* user, const char* name, const int64_t* shape, size_t rank,
                           int64_t bytes);
  void* user;
} TautContextOptions;

typedef struct {
  size_t struct_size;
  int32_t step;
  const char *operations, *kernel;
  const char* const* nodes;
  size_t node_count;
  double milliseconds;
} TautStepTime;

typedef struct TautContext TautContext;

/* `options` may be NULL. */
TautStatus taut_context_create(const TautEngine* engine, const TautContextOptions* options,
                               TautContext** context);
/* Waits for the context's last run. */
void taut_context_destroy(TautContext* context);

/* Runs on inputs in host or device memory, waits, and returns the outputs on the host, in order. */
TautStatus taut_context_run(TautContext* context, const TautTensor* inputs, size_t input_count,
                            const TautTensorList** made);

/* Sets the memory and shape of an input or output. The binding lasts until it is replaced. */
TautStatus taut_context_bind(TautContext* context, const TautTensor* tensor);
TautStatus taut_context_bind_state(TautContext* context, const TautTensor* storage, int64_t length);
TautStatus taut_context_unbind(TautContext* context);
/* `rank` is the length of `shape`, and must equal the output's rank. */
TautStatus taut_context_output_shape(TautContext* context, const char* name, int64_t* shape,
                                     size_t rank);
/* Returns a view of an output of the last run. `taut_free` frees the view, but not the elements. */
TautStatus taut_context_output(TautContext* context, const char* name, const TautTensor** made);
TautStatus taut_context_prepare(TautContext* context);
void* taut_context_stream(const TautContext* context);
TautStatus taut_context_enqueue(TautContext* context, void* stream);
TautStatus taut_context_execute(TautContext* context, void* stream);
TautStatus taut_context_synchronize(TautContext* context);
TautStatus taut_context_check(TautContext* context);
/* Starts a run without waiting. If this succeeds, `done` is called once, on another thread. */
TautStatus taut_context_submit(TautContext* context, void* stream,
                               void (*done)(void* user, TautStatus status, const char* message),
                               void* user);
/* Never waits. If it succeeds, `job` is called once, on that thread, after all that was submitted
 * before. The job may use the context, or destroy it. */
TautStatus taut_context_submit_job(TautContext* context, void (*job)(void* user), void* user);

TautStatus taut_context_set_communicator(TautContext* context,
                                         const TautCommunicator* communicator);

/* With -1, each run chooses its own profile. */
TautStatus taut_context_set_profile(TautContext* context, int32_t number);
TautStatus taut_context_profile(TautContext* context, int32_t* number);

TautStatus taut_context_memory_bytes(const TautContext* context, int64_t* bytes);
TautStatus taut_context_needed_memory_bytes(TautContext* context, int64_t* bytes);
TautStatus taut_context_fit_memory(TautContext* context);
TautStatus taut_context_set_memory(TautContext* context, void* memory, int64_t bytes);

/* The profiler's argument is valid only during its call. NULL turns profiling off. */
TautStatus taut_context_set_profiler(TautContext* context,
                                     void (*profiler)(void* user, const TautStepTime* time),
                                     void* user);
/* Likewise for a watcher, whose tensors are on the host. With no names, it receives every watchable
 * tensor. */
TautStatus taut_context_set_watcher(TautContext* context,
                                    void (*watcher)(void* user, const TautTensor* tensor),
                                    void* user, const char* const* names, size_t name_count);

/* NOLINTEND(modernize-use-using) */

#ifdef __cplusplus
}
#endif
