/* The C interface of custom operators. It is ABI-stable: structs only grow at their ends, and a
 * plugin made for one version of it loads in every later release. A plugin needs no Taut library.
 * <taut/plugin.h> wraps it in C++. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using) */

#define TAUT_PLUGIN_INTERFACE 1
#define TAUT_PLUGIN_MOST_AXES 8

/* Element types are numbered as taut::DataType is. A text is only ever a field. */
enum {
  TAUT_PLUGIN_TEXT = -1,
  TAUT_PLUGIN_BOOL,
  TAUT_PLUGIN_INT8,
  TAUT_PLUGIN_UINT8,
  TAUT_PLUGIN_INT16,
  TAUT_PLUGIN_UINT16,
  TAUT_PLUGIN_INT32,
  TAUT_PLUGIN_UINT32,
  TAUT_PLUGIN_INT64,
  TAUT_PLUGIN_UINT64,
  TAUT_PLUGIN_FLOAT16,
  TAUT_PLUGIN_BFLOAT16,
  TAUT_PLUGIN_FLOAT32,
  TAUT_PLUGIN_FLOAT64
};

enum { TAUT_PLUGIN_CPU, TAUT_PLUGIN_CUDA };

/* Dense and row-major. The data of texts is the texts end to end, each with its closing zero. */
typedef struct {
  int32_t type, rank;
  const int64_t* shape;
  void* data;
} TautPluginTensor;

/* An attribute of the node, which the plan stores. Numbers and their lists are int64 or float64. */
typedef struct {
  const char* name;
  TautPluginTensor value;
} TautPluginField;

/* Stands for a size that may be known only at run time. It lasts for one call of `describe`. */
typedef int32_t TautPluginSize;

/* Division rounds down, and needs a positive divisor. */
enum {
  TAUT_PLUGIN_ADD,
  TAUT_PLUGIN_SUBTRACT,
  TAUT_PLUGIN_MULTIPLY,
  TAUT_PLUGIN_DIVIDE,
  TAUT_PLUGIN_MIN,
  TAUT_PLUGIN_MAX
};

/* The arithmetic of sizes. */
typedef struct TautPluginSizes {
  TautPluginSize (*constant)(struct TautPluginSizes* self, int64_t value);
  TautPluginSize (*combine)(struct TautPluginSizes* self, int32_t operation, TautPluginSize a,
                            TautPluginSize b);
  /* Returns 1, and sets `value`, if the size is the same in every run. */
  int32_t (*is_constant)(struct TautPluginSizes* self, TautPluginSize size, int64_t* value);
  /* Refuses the model, or else the runs, in which the two differ. `rule` is the message. */
  void (*require_equal)(struct TautPluginSizes* self, TautPluginSize a, TautPluginSize b,
                        const char* rule);
} TautPluginSizes;

typedef struct {
  int32_t type, rank;
  TautPluginSize shape[TAUT_PLUGIN_MOST_AXES];
  /* For an output that lives in an input's memory, and has its type and its count of elements:
   * that input's number. Otherwise -1. */
  int32_t alias;
} TautPluginSignature;

typedef struct {
  int32_t device, candidate;
  int32_t input_count, output_count;
  /* Aligned to 16 bytes. An aliased input has its output's address; the others are read-only. */
  const TautPluginTensor *inputs, *outputs;
  void* workspace;
  void* stream;    /* The cudaStream_t to enqueue on. Its context is current. */
  int32_t threads; /* How many it may use on the CPU. */
} TautPluginCall;

/* A function that returns a text has failed, and returns NULL if it has not. The text must last
 * until the thread's next call. Threads share an instance, so only `destroy` may change it. */
typedef struct {
  int32_t interface_version; /* TAUT_PLUGIN_INTERFACE */
  /* The type of the nodes that it stands for, after their domain and a dot if they have one. */
  const char* name;
  /* A plan runs only with the version that it was built with. Builds take the highest. */
  int32_t version;

  /* If it is not NULL, the plugin is this elementwise snippet, and the rest is not used. */
  const char* source;

  void* user; /* Handed to `create`. */
  /* For each node, when it is built and when a plan is loaded. The fields last for the call. */
  const char* (*create)(void* user, const TautPluginField* fields, int32_t field_count,
                        void** instance);
  void (*destroy)(void* instance);
  /* Checks the inputs, and fills in the outputs, whose aliases are -1 to begin with. */
  const char* (*describe)(const void* instance, TautPluginSizes* sizes,
                          const TautPluginSignature* inputs, int32_t input_count,
                          TautPluginSignature* outputs, int32_t output_count);
  /* How many ways it has to run on the device, each for all shapes. The first is the default. */
  int32_t (*candidates)(const void* instance, int32_t device);
  /* The call has shapes, but no addresses. May be NULL, for none. */
  const char* (*workspace_bytes)(const void* instance, const TautPluginCall* call, int64_t* bytes);
  const char* (*run)(const void* instance, const TautPluginCall* call);
  /* Not 0 if `run` waits for the GPU or allocates, which keeps its plans out of CUDA graphs. */
  int32_t waits;
} TautPlugin;

/* What a plugin library exports: its plugins from number 0 on, and then NULL. */
__attribute__((visibility("default"))) const TautPlugin* taut_plugin(int32_t number);

/* NOLINTEND(modernize-use-using) */

#ifdef __cplusplus
}
#endif
