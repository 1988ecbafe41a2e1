// Engines and contexts.
#include "api/c/made.h"

using namespace taut;
using namespace taut::c;

struct TautEngine {
  Engine engine;
};

struct TautContext {
  std::vector<TensorInfo> outputs;
  Context context;  ///< Last, since its end waits for a completion that may use the rest.
};

namespace {

const Engine& of(const TautEngine* engine) { return needed(engine, "the engine").engine; }
Context& of(TautContext* context) { return needed(context, "the context").context; }

Allocator allocator_of(const TautAllocator* given) {
  if (given == nullptr) return {};
  const TautAllocator callers = read(given, "the allocator");
  if (callers.allocate == nullptr || callers.deallocate == nullptr)
    fail(ErrorCode::invalid_argument, "an allocator needs both allocate and deallocate");
  return [callers](int64_t bytes) -> std::shared_ptr<void> {
    void* memory = callers.allocate(callers.user, bytes);
    if (memory == nullptr) return nullptr;
    return {memory,
            [callers, bytes](void* used) { callers.deallocate(callers.user, used, bytes); }};
  };
}

ContextOptions options_of(const TautContextOptions& given) {
  ContextOptions options{.threads = given.threads,
                         .cuda_graphs = given.no_cuda_graphs == 0,
                         .allocator = allocator_of(given.allocator),
                         .nvtx = given.nvtx != 0};
  if (given.allocate_output != nullptr) {
    options.output_allocator = [given](const std::string& name, const Shape& shape, int64_t bytes) {
      return given.allocate_output(given.user, name.c_str(), shape.data(), shape.size(), bytes);
    };
  }
  return options;
}

}  // namespace

TautStatus taut_engine_create(const TautPlan* plan, TautDevice device,
                              const TautEngineOptions* options, TautEngine** engine) {
  return giving(engine, [&] {
    const TautEngineOptions given = read_or_default(options, "the options");
    EngineOptions own{allocator_of(given.allocator)};
    if (given.weight_budget != nullptr)
      own.weight_budget = WeightBudget::parse(given.weight_budget);
    return new TautEngine{Engine(needed(plan, "the plan").plan, device_of(device), own)};
  });
}

void taut_engine_destroy(TautEngine* engine) { delete engine; }

TautDevice taut_engine_device(const TautEngine* engine) {
  const Device device = engine != nullptr ? engine->engine.device() : Device();
  return {static_cast<int32_t>(device.kind), device.index};
}

TautStatus taut_engine_describe(const TautEngine* engine, const TautDescription** made) {
  return making(made, [&](Made& parts) {
    TautDescription described = parts.ports(of(engine));
    described.watchables = parts.infos(of(engine).watchable_tensors(), described.watchable_count);
    return described;
  });
}

TautStatus taut_engine_needed_memory_bytes(const TautEngine* engine, const TautTensor* inputs,
                                           size_t input_count, int64_t* bytes) {
  return giving(bytes, [&] {
    return of(engine).needed_memory_bytes(by_name(inputs, input_count, [](const TautTensor& input) {
      return list_of(input.shape, input.rank, "a tensor's shape");
    }));
  });
}

TautStatus taut_context_create(const TautEngine* engine, const TautContextOptions* options,
                               TautContext** context) {
  return giving(context, [&] {
    return new TautContext{
        of(engine).outputs(),
        of(engine).create_context(options_of(read_or_default(options, "the options")))};
  });
}

void taut_context_destroy(TautContext* context) { delete context; }

TautStatus taut_context_run(TautContext* context, const TautTensor* inputs, size_t input_count,
                            const TautTensorList** made) {
  return making(made, [&](Made& parts) {
    const auto outputs = of(context).run(by_name(inputs, input_count, view_of));
    return parts.list(transformed(context->outputs, [&](const TensorInfo& output) {
      return parts.tensor(output.name, outputs.at(output.name));
    }));
  });
}

TautStatus taut_context_bind(TautContext* context, const TautTensor* tensor) {
  return guarded([&] {
    const TautTensor given = read(tensor, "the tensor");
    of(context).bind(text(given.name, "the tensor's name"), view_of(given));
  });
}

TautStatus taut_context_bind_state(TautContext* context, const TautTensor* storage,
                                   int64_t length) {
  return guarded([&] {
    const TautTensor given = read(storage, "the storage");
    of(context).bind_state(text(given.name, "the storage's name"), view_of(given), length);
  });
}

TautStatus taut_context_unbind(TautContext* context) {
  return guarded([&] { of(context).unbind(); });
}

TautStatus taut_context_output_shape(TautContext* context, const char* name, int64_t* shape,
                                     size_t rank) {
  return guarded([&] {
    const Shape found = of(context).output_shape(text(name, "the name"));
    if (found.size() != rank)
      fail(ErrorCode::invalid_argument, "{} has {} axes, not {}", quote(name), found.size(), rank);
    if (rank > 0) std::ranges::copy(found, &needed(shape, "the place for the shape"));
  });
}

TautStatus taut_context_output(TautContext* context, const char* name, const TautTensor** made) {
  return making(made, [&](Made& parts) {
    const TensorView view = of(context).output(text(name, "the name"));
    return parts.view(name, view);
  });
}

TautStatus taut_context_prepare(TautContext* context) {
  return guarded([&] { of(context).prepare(); });
}

void* taut_context_stream(const TautContext* context) {
  return context != nullptr ? context->context.stream().handle : nullptr;
}

TautStatus taut_context_enqueue(TautContext* context, void* stream) {
  return guarded([&] { of(context).enqueue({stream}); });
}

TautStatus taut_context_execute(TautContext* context, void* stream) {
  return guarded([&] { of(context).execute({stream}); });
}

TautStatus taut_context_synchronize(TautContext* context) {
  return guarded([&] { of(context).synchronize(); });
}

TautStatus taut_context_check(TautContext* context) {
  return guarded([&] { of(context).check(); });
}

TautStatus taut_context_submit(TautContext* context, void* stream,
                               void (*done)(void*, TautStatus, const char*), void* user) {
  return guarded([&] {
    needed(done, "the completion");
    of(context).submit({stream}, [done, user](const std::exception_ptr& failure) {
      const TautStatus status = guarded([&] {
        if (failure) std::rethrow_exception(failure);
      });
      done(user, status, std::string(failure ? taut_last_error() : "").c_str());
    });
  });
}

TautStatus taut_context_submit_job(TautContext* context, void (*job)(void*), void* user) {
  return guarded([&] {
    needed(job, "the job");
    of(context).submit_job([job, user] { job(user); });
  });
}

TautStatus taut_context_set_profile(TautContext* context, int32_t number) {
  return guarded(
      [&] { of(context).set_profile(number == -1 ? std::nullopt : std::optional(number)); });
}

TautStatus taut_context_profile(TautContext* context, int32_t* number) {
  return giving(number, [&] { return of(context).profile(); });
}

TautStatus taut_context_memory_bytes(const TautContext* context, int64_t* bytes) {
  return giving(bytes, [&] { return needed(context, "the context").context.memory_bytes(); });
}

TautStatus taut_context_needed_memory_bytes(TautContext* context, int64_t* bytes) {
  return giving(bytes, [&] { return of(context).needed_memory_bytes(); });
}

TautStatus taut_context_fit_memory(TautContext* context) {
  return guarded([&] { of(context).fit_memory(); });
}

TautStatus taut_context_set_memory(TautContext* context, void* memory, int64_t bytes) {
  return guarded([&] { of(context).set_memory(memory, bytes); });
}

TautStatus taut_context_set_profiler(TautContext* context,
                                     void (*profiler)(void*, const TautStepTime*), void* user) {
  return guarded([&] {
    const Profiler tell = [profiler, user](const StepTime& time) {
      Made parts;
      const TautStepTime told{sizeof told,
                              time.step,
                              parts.text(std::string(time.operations)),
                              parts.text(std::string(time.kernel)),
                              parts.texts(time.nodes),
                              time.nodes.size(),
                              time.milliseconds};
      profiler(user, &told);
    };
    of(context).set_profiler(profiler != nullptr ? tell : nullptr);
  });
}

TautStatus taut_context_set_communicator(TautContext* context,
                                         const TautCommunicator* communicator) {
  return guarded(
      [&] { of(context).set_communicator(needed(communicator, "the communicator").communicator); });
}

TautStatus taut_context_set_watcher(TautContext* context, void (*watcher)(void*, const TautTensor*),
                                    void* user, const char* const* names, size_t name_count) {
  return guarded([&] {
    const Watcher show = [watcher, user](const std::string& name, const Tensor& value) {
      Made parts;
      const TautTensor shown = parts.tensor(name, value);
      watcher(user, &shown);
    };
    of(context).set_watcher(watcher != nullptr ? show : nullptr,
                            texts_of(names, name_count, "a tensor's name"));
  });
}
