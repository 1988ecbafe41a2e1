// Cuts nodes away for as long as the rest goes wrong in the same way. A piece is fed the baseline's
// own tensors, so the baseline has to run only once.
#include <fnmatch.h>

#include "api/network_state.h"
#include "base/hash.h"
#include "base/input_file.h"
#include "base/log.h"
#include "base/scratch_folder.h"
#include "onnx/partition/pieces.h"
#include "tools/accuracy/minimize.h"
#include "tools/accuracy/report.h"
#include "tools/console.h"
#include "tools/destinations.h"
#include "tools/tensor_files.h"

namespace taut::tools {
namespace {

NamedTensors all_values(Comparison& comparison, const onnx::Model& model) {
  std::vector<std::string> names;
  for (const onnx::Node& node : model.nodes) names = concatenated(std::move(names), node.outputs);
  std::erase(names, "");
  NamedTensors values = comparison.expected(names);
  values.merge(comparison.subject().inputs_among(comparison.workload().inputs));
  return values;
}

/// The comment by which an .npz file is known to belong to a reduced model.
std::string comment_for(std::string_view model) { return "taut reduce " + digest(model); }

/// The user does not name the arrays, so only those of the model that is being replaced may go.
void expect_replaceable(const std::string& arrays, const std::string& model) {
  std::error_code ignored;
  if (!std::filesystem::exists(std::filesystem::symlink_status(arrays, ignored))) return;
  if (std::filesystem::is_regular_file(model, ignored) &&
      std::filesystem::is_regular_file(arrays, ignored)) {
    const std::string comment = comment_for(read_file(model).view);
    const InputFile file(arrays);
    const int64_t count = std::min(file.size(), std::ssize(comment));
    if (file.read(file.size() - count, count).view == comment) return;
  }
  fail(ErrorCode::invalid_argument,
       "the arrays for {} would overwrite {}, which reduce did not write for it; remove that, or "
       "give -o another name",
       quote(model), quote(arrays));
}

void write_piece(const onnx::Piece& piece, const std::string& model, const std::string& arrays) {
  NamedTensors tensors = piece.inputs;
  tensors.insert(piece.outputs.begin(), piece.outputs.end());
  write_npz(arrays, tensors, comment_for(piece.bytes));
  write_file(model, {piece.bytes});
}

class Reducer {
 public:
  Reducer(Comparison& comparison, bool is_finite)
      : options_(comparison.options()),
        is_finite_(is_finite),
        model_(NetworkAccess::model(*comparison.subject().network())),
        values_(all_values(comparison, model_)),
        cutter_(read_file(options_.file), model_, values_) {}

  const onnx::Model& model() const { return model_; }
  std::optional<onnx::Piece> cut(const std::vector<int>& nodes) const { return cutter_.cut(nodes); }

  /// An override that matches no node would be refused.
  std::vector<std::string> overrides_within(const std::vector<int>& nodes) const {
    std::vector<std::string> overrides = options_.build.node_precisions;
    std::erase_if(overrides, [&](const std::string& entry) {
      const std::string pattern = entry.substr(0, entry.rfind('='));
      return std::ranges::none_of(nodes, [&](int node) {
        const std::string& name = model_.nodes[node].name;
        return name == pattern || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
      });
    });
    return overrides;
  }

  /// Its outputs, if they go wrong as the model's do.
  std::optional<Findings> try_piece(const std::vector<int>& nodes) const {
    const std::optional<onnx::Piece> piece = cut(nodes);
    if (!piece) return std::nullopt;
    try {
      Findings findings = run_piece(*piece, nodes);
      log(Severity::verbose, "a piece of {} nodes {}", nodes.size(),
          agree(findings) ? "agrees" : "differs");
      if (!agree(findings) && is_finite(findings) == is_finite_) return findings;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::io || error.code() == ErrorCode::device_fault) throw;
      log(Severity::verbose, "a piece of {} nodes does not run: {}", nodes.size(), error.what());
    }
    return std::nullopt;
  }

 private:
  Findings run_piece(const onnx::Piece& piece, const std::vector<int>& nodes) const {
    Options options = options_;
    BuildOptions& build = options.build;
    options.file = folder_.file("piece.onnx");
    write_file(options.file, {piece.bytes});
    build.node_precisions = overrides_within(nodes);
    build.shapes = build.states = {};
    build.marks = {};
    if (!build.calibration.data.empty() || !build.calibration.cache.empty()) {
      write_npz(build.calibration.data = folder_.file("inputs.npz"), piece.inputs);
      build.calibration.cache.clear();
    }
    const Subject subject(options);
    const Workload workload =
        prepare_workload(subject, subject.inputs_among(piece.inputs), options);
    const NamedTensors outputs = run_once(workload, options);
    return transformed(piece.outputs, [&](const auto& entry) {
      return Finding{entry.first, measure(outputs.at(entry.first), entry.second,
                                          options.compare.tolerances, true)};
    });
  }

  const Options& options_;
  bool is_finite_;
  const onnx::Model& model_;
  NamedTensors values_;
  onnx::Cutter cutter_;
  ScratchFolder folder_;
};

}  // namespace

void reduce(const Options& options) {
  const std::string arrays = std::filesystem::path(options.destination).replace_extension(".npz");
  if (arrays == options.destination)
    fail(ErrorCode::invalid_argument, "-o names the ONNX file to write, and cannot end in .npz");
  if (is_plan_file(options.file))
    fail(ErrorCode::invalid_argument,
         "reduce cuts nodes away, so it needs the model and not a plan");
  check_destinations(options, {.written = {arrays}});
  expect_replaceable(arrays, options.destination);
  Comparison comparison(options);
  const Findings outputs = comparison.compare_outputs(comparison.workload());
  if (agree(outputs)) {
    fail(ErrorCode::invalid_argument,
         "the outputs agree with {} ({}), so there is nothing to reduce",
         comparison.baseline_title(), comparison.options().compare.tolerances);
  }

  const Reducer reducer(comparison, is_finite(outputs));
  const std::vector<onnx::Node>& all = reducer.model().nodes;
  const std::vector<int> nodes =
      minimize(axis_range(0, length(all)), [&](const std::vector<int>& rest) {
        const bool goes_wrong = reducer.try_piece(rest).has_value();
        if (goes_wrong) log(Severity::info, "{} of {} nodes are left", rest.size(), all.size());
        return goes_wrong;
      });
  const std::optional<Findings> findings = reducer.try_piece(nodes);
  const std::optional<onnx::Piece> piece = reducer.cut(nodes);
  if (!findings || !piece) {
    fail(ErrorCode::invalid_argument,
         "no piece of the model goes wrong by itself, with fixed shapes and no states; -v shows "
         "those that were tried");
  }
  write_piece(*piece, options.destination, arrays);
  say("{} has {} of the {} nodes, and {} its inputs and what its outputs should be:",
      quote(options.destination), nodes.size(), all.size(), quote(arrays));
  for (const int node : nodes)
    say("  node {} ({})", quote(all[node].name), plain_text(all[node].full_type()));
  say_findings("output", *findings);
}

}  // namespace taut::tools
