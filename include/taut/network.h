#pragma once

#include <taut/collective.h>
#include <taut/tensor.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace taut {

class Plan;

/// The size of one axis of an input: a number, or a name for a size that is chosen at run time.
/// Axes with the same name have the same size. -1 is a run-time size with no name.
using Size = std::variant<std::int64_t, std::string>;

using Attribute = std::variant<std::int64_t, double, std::string, std::vector<std::int64_t>,
                               std::vector<double>, Tensor, std::vector<std::string>>;
using Attributes = std::map<std::string, Attribute>;

enum class Activation { relu, sigmoid, tanh, gelu, gelu_tanh, silu };
enum class ElementWise { add, subtract, multiply, divide, minimum, maximum, power };
enum class Pooling { max, average };

/// How a filter moves over the spatial axes. Empty lists mean steps of 1 and no padding.
struct WindowOptions {
  Shape strides = {};
  Shape padding = {};  ///< One entry an axis for both sides, or all the starts then all the ends.
  Shape dilations = {};
};

/// A network before it is built. Each `add_` call checks its operands and throws at once.
class Network {
 public:
  /// A tensor of the network. The default value stands for an optional operand that is left out.
  struct Value {
    std::string name;
  };

  Network();
  Network(Network&&) noexcept;
  Network& operator=(Network&&) noexcept;
  ~Network();

  Value add_input(const std::string& name, DataType type, const std::vector<Size>& shape);
  /// Copies the tensor's elements. `refit` knows it by the value's name, which is made up unless it
  /// is given.
  Value add_constant(const Tensor& tensor, const std::string& name = {});

  /// `input` is [batch, channels, spatial...] and `weights` [filters, channels / groups, ...].
  Value add_convolution(const Value& input, const Value& weights, const Value& bias = {},
                        const WindowOptions& window = {}, std::int64_t groups = 1);
  Value add_pooling(const Value& input, Pooling kind, const Shape& size,
                    const WindowOptions& window = {});
  Value add_matrix_multiply(const Value& left, const Value& right);
  /// Broadcasts as NumPy does.
  Value add_element_wise(const Value& left, const Value& right, ElementWise operation);
  Value add_activation(const Value& input, Activation kind);
  Value add_softmax(const Value& input, std::int64_t axis = -1);
  /// Normalises over `axis` and all later axes.
  Value add_layer_normalization(const Value& input, const Value& scale, const Value& bias = {},
                                std::int64_t axis = -1, double epsilon = 1e-5);
  /// In `shape`, 0 keeps the input's size and -1 takes what is left.
  Value add_reshape(const Value& input, const Shape& shape);
  Value add_transpose(const Value& input, const Shape& order);
  Value add_concatenation(const std::vector<Value>& inputs, std::int64_t axis);
  Value add_gather(const Value& data, const Value& indices, std::int64_t axis = 0);

  /// States how many ranks run the network together, which its collectives need to know.
  void set_ranks(int count);
  /// Every rank must have the same ones in the same order, on tensors of one shape, and must use
  /// their results.
  Value add_collective(const Value& input, Collective kind, const CollectiveOptions& options = {});

  /// Adds a plugin, or any ONNX operator that Taut supports. That has the meaning that the parsed
  /// model's opset gives it or, in a network that started empty, that of opset 23.
  std::vector<Value> add_operator(const std::string& type, const std::vector<Value>& inputs,
                                  const Attributes& attributes = {}, int output_count = 1);

  void mark_output(const Value& value, const std::string& name);
  /// Replaces the outputs. Each name is an output's, or a tensor's, which it then keeps.
  void set_outputs(const std::vector<std::string>& names);
  /// Makes every computed tensor an output: all but inputs, constants and those inside subgraphs.
  /// That keeps nodes from fusing, and so can hide a fault that `Context::set_watcher` shows.
  void mark_all_outputs();
  /// Takes an output away. It may also name a tensor that is not one.
  void unmark_output(const std::string& name);

  /// Finds a tensor by its name in the ONNX file, or an input by its name.
  std::optional<Value> find(const std::string& name) const;
  TensorInfo info(const Value& value) const;
  /// Those with no default. One whose rank the model leaves open has the single size "...".
  std::vector<TensorInfo> inputs() const;
  /// Those with a default. A plan takes the ones that a profile names, and folds the others in.
  std::vector<TensorInfo> optional_inputs() const;
  std::vector<TensorInfo> outputs() const;

  struct State;

 private:
  friend class Builder;
  friend struct NetworkAccess;
  friend Plan refit(const Plan& plan, const Network& network);

  std::unique_ptr<State> state_;
};

/// Copies an ONNX file and its external data into memory, so the files may change afterwards. One
/// error lists all the operators that are not supported.
Network parse_onnx(const std::string& path);
/// Reads a model that has no external data from memory, which it copies.
Network parse_onnx(std::span<const std::byte> bytes);

}  // namespace taut
