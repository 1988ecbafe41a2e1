/* Builds a network of one layer, and runs it the easy way and then the fast way.
 *
 *   classify [DEVICE] */
#include <stdio.h>
#include <stdlib.h>
#include <taut/c_api.h>

static void check(TautStatus status) {
  if (status == TAUT_OK) return;
  fprintf(stderr, "error: %s\n", taut_last_error());
  exit(1);
}

static TautTensor matrix(const char* name, const int64_t* shape, void* data, TautDevice device) {
  const TautTensor tensor = {.struct_size = sizeof tensor,
                             .name = name,
                             .type = TAUT_FLOAT32,
                             .device = device,
                             .rank = 2,
                             .shape = shape,
                             .data = data};
  return tensor;
}

static const TautDevice kHost = {TAUT_CPU, 0};

static TautPlan* build(TautDevice device) {
  const TautTensorInfo input = {.struct_size = sizeof input,
                                .name = "x",
                                .type = TAUT_FLOAT32,
                                .rank = 2,
                                .shape = (int64_t[]){-1, 3}};
  float elements[] = {1, 0, 0, 1, 1, -1};
  const TautTensor weights = matrix("weights", (int64_t[]){3, 2}, elements, kHost);
  TautNetwork* network = NULL; /* or from taut_network_read_onnx */
  const char* value = NULL;
  check(taut_network_create(&network));
  check(taut_network_add_input(network, &input));
  check(taut_network_add_constant(network, &weights, &value));
  check(taut_network_add_matrix_multiply(network, "x", value, &value));
  check(taut_network_add_softmax(network, value, -1, &value));
  check(taut_network_mark_output(network, value, "y"));

  const TautShapeRange range = {.struct_size = sizeof range,
                                .input = "x",
                                .rank = 2,
                                .min = (int64_t[]){1, 3},
                                .opt = (int64_t[]){8, 3},
                                .max = (int64_t[]){64, 3}};
  const TautBuilderConfig config = {.struct_size = sizeof config,
                                    .precision = TAUT_PRECISION_FP16,
                                    .ranges = &range,
                                    .range_count = 1};
  TautPlan* plan = NULL;
  check(taut_build(device, network, &config, &plan));
  taut_network_destroy(network);
  return plan;
}

static void run_from_the_host(TautContext* context) {
  float x[] = {1, 2, 1};
  const TautTensor input = matrix("x", (int64_t[]){1, 3}, x, kHost);
  const TautTensorList* outputs = NULL;
  check(taut_context_run(context, &input, 1, &outputs));
  const float* y = outputs->tensors[0]->data;
  printf("%.2f %.2f\n", y[0], y[1]);
  taut_free(outputs);
}

static void run_on_the_device(TautContext* context, TautDevice device) {
  float x[] = {0, 2, 1}, y[2];
  TautBuffer *x_buffer = NULL, *y_buffer = NULL;
  check(taut_buffer_create(device, sizeof x, &x_buffer));
  check(taut_buffer_create(device, sizeof y, &y_buffer));
  check(taut_buffer_upload(x_buffer, x, sizeof x));

  const TautTensor input = matrix("x", (int64_t[]){1, 3}, taut_buffer_data(x_buffer), device);
  check(taut_context_bind(context, &input));
  int64_t shape[2];
  check(taut_context_output_shape(context, "y", shape, 2));
  const TautTensor output = matrix("y", shape, taut_buffer_data(y_buffer), device);
  check(taut_context_bind(context, &output));
  check(taut_context_enqueue(context, taut_context_stream(context)));
  check(taut_context_synchronize(context));

  check(taut_buffer_download(y_buffer, y, sizeof y));
  printf("%.2f %.2f\n", y[0], y[1]);
  taut_buffer_destroy(x_buffer);
  taut_buffer_destroy(y_buffer);
}

int main(int argc, char** argv) {
  TautDevice device;
  check(taut_device_parse(argc > 1 ? argv[1] : "auto", &device));
  TautPlan* plan = build(device);
  TautEngine* engine = NULL;
  TautContext* context = NULL;
  check(taut_engine_create(plan, device, NULL, &engine));
  check(taut_context_create(engine, NULL, &context));

  run_from_the_host(context);
  run_on_the_device(context, device);

  taut_context_destroy(context);
  taut_engine_destroy(engine);
  taut_plan_destroy(plan);
  return 0;
}
