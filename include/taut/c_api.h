/* Taut's C interface, in C99. It is ABI-stable. This header builds plans, and needs libtaut.
 * <taut/c_runtime.h> runs plans, needs only libtaut_runtime, and states the conventions. */
#pragma once

#include <taut/c_runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using) */

/* ---- Networks. A value is identified by its name, a string that lives as long as the network.
 * Pass NULL to leave out an optional operand. One thread may use a network at a time. */

typedef struct TautNetwork TautNetwork;

TautStatus taut_network_create(TautNetwork** network);
/* Copies the file and its external data into memory, so the files may change afterwards. */
TautStatus taut_network_read_onnx(const char* path, TautNetwork** network);
/* Parses a model from memory, and copies it. The model must have no external data. */
TautStatus taut_network_parse_onnx(const void* data, size_t bytes, TautNetwork** network);
void taut_network_destroy(TautNetwork* network);

/* The description has only the inputs, optional inputs and outputs. */
TautStatus taut_network_describe(const TautNetwork* network, const TautDescription** made);
/* Fails if the network has no value of that name. */
TautStatus taut_network_info(const TautNetwork* network, const char* value,
                             const TautTensorInfo** made);

/* A dimension of -1 is dynamic. Dimensions with the same name in `sizes` must be equal. `sizes` may
 * be NULL, and so may its entries. */
TautStatus taut_network_add_input(TautNetwork* network, const TautTensorInfo* input);
/* Copies the tensor. If its name is NULL, Taut generates one. */
TautStatus taut_network_add_constant(TautNetwork* network, const TautTensor* tensor,
                                     const char** value);
TautStatus taut_network_mark_output(TautNetwork* network, const char* value, const char* name);
TautStatus taut_network_set_outputs(TautNetwork* network, const char* const* names, size_t count);
TautStatus taut_network_mark_all_outputs(TautNetwork* network);
TautStatus taut_network_unmark_output(TautNetwork* network, const char* name);

/* A convolution or pooling window. Each list has an entry for each spatial axis. NULL means strides
 * and dilations of 1, and no padding. If `padding_after` is NULL, `padding` applies to both
 * sides. */
typedef struct {
  size_t struct_size;
  size_t rank;
  const int64_t *strides, *padding, *padding_after, *dilations;
} TautWindow;

enum { TAUT_RELU, TAUT_SIGMOID, TAUT_TANH, TAUT_GELU, TAUT_GELU_TANH, TAUT_SILU };
enum {
  TAUT_ADD,
  TAUT_SUBTRACT,
  TAUT_MULTIPLY,
  TAUT_DIVIDE,
  TAUT_MINIMUM,
  TAUT_MAXIMUM,
  TAUT_POWER
};
enum { TAUT_POOLING_MAX, TAUT_POOLING_AVERAGE };

/* These are as in <taut/network.h>. A window may be NULL. */
TautStatus taut_network_add_convolution(TautNetwork* network, const char* input,
                                        const char* weights, const char* bias,
                                        const TautWindow* window, int64_t groups,
                                        const char** value);
TautStatus taut_network_add_pooling(TautNetwork* network, const char* input, int32_t kind,
                                    const int64_t* size, size_t rank, const TautWindow* window,
                                    const char** value);
TautStatus taut_network_add_matrix_multiply(TautNetwork* network, const char* left,
                                            const char* right, const char** value);
TautStatus taut_network_add_element_wise(TautNetwork* network, const char* left, const char* right,
                                         int32_t operation, const char** value);
TautStatus taut_network_add_activation(TautNetwork* network, const char* input, int32_t kind,
                                       const char** value);
TautStatus taut_network_add_softmax(TautNetwork* network, const char* input, int64_t axis,
                                    const char** value);
TautStatus taut_network_add_layer_normalization(TautNetwork* network, const char* input,
                                                const char* scale, const char* bias, int64_t axis,
                                                double epsilon, const char** value);
TautStatus taut_network_add_reshape(TautNetwork* network, const char* input, const int64_t* shape,
                                    size_t rank, const char** value);
TautStatus taut_network_add_transpose(TautNetwork* network, const char* input, const int64_t* order,
                                      size_t rank, const char** value);
TautStatus taut_network_add_concatenation(TautNetwork* network, const char* const* inputs,
                                          size_t input_count, int64_t axis, const char** value);
TautStatus taut_network_add_gather(TautNetwork* network, const char* data, const char* indices,
                                   int64_t axis, const char** value);

enum {
  TAUT_COLLECTIVE_ALL_REDUCE,
  TAUT_COLLECTIVE_ALL_GATHER,
  TAUT_COLLECTIVE_REDUCE_SCATTER,
  TAUT_COLLECTIVE_BROADCAST,
  TAUT_COLLECTIVE_REDUCE,
  TAUT_COLLECTIVE_GATHER,
  TAUT_COLLECTIVE_SCATTER,
  TAUT_COLLECTIVE_ALL_TO_ALL
};
enum {
  TAUT_REDUCTION_SUM,
  TAUT_REDUCTION_MEAN,
  TAUT_REDUCTION_PRODUCT,
  TAUT_REDUCTION_MIN,
  TAUT_REDUCTION_MAX
};

TautStatus taut_network_set_ranks(TautNetwork* network, int32_t count);
TautStatus taut_network_add_collective(TautNetwork* network, const char* input, int32_t kind,
                                       int32_t reduction, int64_t axis, int32_t root,
                                       const char** value);

enum {
  TAUT_ATTRIBUTE_INTEGER,  /* int64_t */
  TAUT_ATTRIBUTE_REAL,     /* double */
  TAUT_ATTRIBUTE_TEXT,     /* a null-terminated string */
  TAUT_ATTRIBUTE_INTEGERS, /* `count` of int64_t */
  TAUT_ATTRIBUTE_REALS,    /* `count` of double */
  TAUT_ATTRIBUTE_TENSOR,   /* TautTensor */
  TAUT_ATTRIBUTE_TEXTS     /* `count` of const char* */
};

typedef struct {
  size_t struct_size;
  const char* name;
  int32_t kind; /* What `data` points to. */
  const void* data;
  size_t count;
} TautAttribute;

/* Adds a plugin or an ONNX operator. The operator follows the parsed model's opset, or opset 23 in
 * a network that was not parsed. */
TautStatus taut_network_add_operator(TautNetwork* network, const char* type,
                                     const char* const* inputs, size_t input_count,
                                     const TautAttribute* attributes, size_t attribute_count,
                                     const char** values, size_t value_count);

/* ---- Partitions, as in <taut/partition.h>. */

typedef struct {
  size_t struct_size;
  const char* const* excluded;
  size_t excluded_count;
  const TautTensor* weights; /* They are copied. */
  size_t weight_count;
} TautPartitionOptions;

typedef struct {
  size_t struct_size;
  const char *name, *type, *reason;
} TautNodeSupport;

typedef struct {
  size_t struct_size;
  const int32_t* nodes;
  size_t node_count;
  const char* const* inputs;
  size_t input_count;
  const char* const* outputs;
  size_t output_count;
} TautSubgraph;

typedef struct {
  size_t struct_size;
  const TautNodeSupport* const* nodes;
  size_t node_count;
  const TautSubgraph* const* subgraphs;
  size_t subgraph_count;
} TautPartitionDescription;

typedef struct TautPartition TautPartition;

/* In both, `options` may be NULL. */
TautStatus taut_partition_read_onnx(const char* path, const TautPartitionOptions* options,
                                    TautPartition** partition);
TautStatus taut_partition_parse_onnx(const void* data, size_t bytes,
                                     const TautPartitionOptions* options,
                                     TautPartition** partition);
void taut_partition_destroy(TautPartition* partition);
TautStatus taut_partition_describe(const TautPartition* partition,
                                   const TautPartitionDescription** made);
TautStatus taut_partition_network(const TautPartition* partition, int32_t subgraph,
                                  TautNetwork** network);

/* ---- Building. <taut/config.h> says what the options mean. */

enum { TAUT_EFFORT_NORMAL, TAUT_EFFORT_QUICK, TAUT_EFFORT_THOROUGH };
enum { TAUT_CALIBRATION_MAX, TAUT_CALIBRATION_PERCENTILE, TAUT_CALIBRATION_ENTROPY };

typedef struct {
  size_t struct_size;
  const char* nodes;
  TautPrecision precision;
} TautPrecisionOverride;

typedef struct {
  size_t struct_size;
  /* Sets `*tensors` to the next batch's named tensors, which must stay valid until the next call,
   * and returns their number. Return 0 after the last batch, or a negative number to cancel the
   * build. */
  int64_t (*next_batch)(void* user, const TautTensor** tensors);
  void* user;
  int32_t method;
  int32_t no_smoothing;
  double percentile; /* 0 means 99.99. */
  const char* cache;
  double max_error; /* 0 means no error budget. */
} TautCalibration;

typedef struct {
  size_t struct_size;
  TautPrecision precision;
  int32_t effort;
  /* TAUT_BOOL, which is 0, leaves the types as they are. */
  TautDataType io_type, weight_type;
  const TautShapeRange* ranges;
  size_t range_count;
  const char* timing_cache;
  const char* const* targets;
  size_t target_count;
  int32_t no_vendor_libraries, no_hopper_kernels;
  int32_t threads;
  int32_t refittable;
  /* Calls never overlap, but may come from any thread. Return 0 to cancel the build. */
  int32_t (*progress)(void* user, const char* phase, int64_t done, int64_t total);
  void* user;
  const TautPrecisionOverride* precision_overrides;
  size_t precision_override_count;
  const TautCalibration* calibration;
  const int64_t* workspace_limit;
  const TautState* states;
  size_t state_count;
  int32_t zero_padded_outputs;
} TautBuilderConfig;

/* In both, `config` may be NULL. */
TautStatus taut_build(TautDevice device, const TautNetwork* network,
                      const TautBuilderConfig* config, TautPlan** plan);
/* Makes a copy of the plan that has code for the device, or for the config's targets. The code is
 * built from the plan's portable form. */
TautStatus taut_retarget(TautDevice device, const TautPlan* plan, const TautBuilderConfig* config,
                         TautPlan** retargeted);
TautStatus taut_merge_timing_cache(const char* from, const char* into, int32_t* copied);

/* ---- Refitting, as in <taut/refit.h>. */

TautStatus taut_plan_refit(const TautPlan* plan, const TautTensor* weights, size_t weight_count,
                           TautPlan** refitted);
TautStatus taut_plan_refit_from(const TautPlan* plan, const TautNetwork* network,
                                TautPlan** refitted);
TautStatus taut_plan_strip_weights(const TautPlan* plan, TautPlan** stripped);

/* NOLINTEND(modernize-use-using) */

#ifdef __cplusplus
}
#endif
