// The generated source of one kernel: a struct, Problem, that describes the fusion, and one call of
// a template in a family's header. device/problem.cuh is the other side of this contract.
#pragma once

#include <unordered_map>

#include "backends/cuda/compile/estimate.h"

namespace taut::cuda {

class KernelSource {
 public:
  /// `header` is a path as an #include has it.
  KernelSource(const KernelRequest& request, std::string header);

  /// The members that hold a buffer's address.
  std::string input(int buffer, DataType type) { return add_buffer(buffer, type, false); }
  std::string output(int buffer, DataType type) { return add_buffer(buffer, type, true); }
  bool is_weight(int buffer) const;
  /// Stands for memory of the kernel's own, whose address is in the variable `own`.
  static constexpr int kOwnMemory = -2;

  /// Says how a loop variable is spelled from now on.
  void name(Dim variable, std::string text);
  /// As C++ of the type Index, which has 32 bits where that is enough.
  std::string expression(Dim value);

  /// A header of another family, which sees the macros that are defined by now.
  void include(std::string_view header) { macros_ += taut::format("#include \"{}\"\n", header); }
  /// A macro that the header sees.
  void define(std::string_view name, int value) {
    macros_ += taut::format("#define {} {}\n", name, value);
  }
  /// Adds a line to the struct.
  template <class... Arguments>
  void line(Pattern<Arguments...> pattern, const Arguments&... arguments) {
    members_ += "  " + taut::format(pattern, arguments...) + "\n";
  }
  /// Later lines go to a struct of this name that derives from Problem, and adds no data.
  void begin_part(std::string_view name) {
    members_ += taut::format("}};\n\nstruct {} : Problem {{\n", name);
  }
  template <class T>
  void constant(std::string_view name, T value) {
    line("static constexpr auto {} = {};", name, value);
  }
  void size_function(std::string_view name, Dim value) {
    line("TAUT_DEVICE Index {}() const {{ return {}; }}", name, expression(value));
  }
  /// `address` is what `input` or `output` returned.
  void address_function(std::string_view name, const std::string& address) {
    line("TAUT_DEVICE auto {}() const {{ return {}; }}", name, address);
  }

  /// If the fusion works on packed tokens: writes `live_rows`, which waits for the previous kernel
  /// and gives the number of tokens that are no padding.
  bool write_live_rows();

  /// Compiles a kernel that runs `call` with the struct as `problem`. `launch` has the name and
  /// the shape of the launch. The compiler leaves registers for `blocks_per_sm` blocks at once.
  KernelStep compile(KernelStep launch, std::string_view call, int blocks_per_sm = 1) const;

 private:
  struct Buffer {
    int number;
    DataType type;
    bool written;
  };

  std::string add_buffer(int buffer, DataType type, bool written);
  /// The parts of an expression that have been given names.
  using Parts = std::unordered_map<const Atom*, std::string>;

  std::string atom_text(const Atom* atom, const Parts& parts);
  std::string sum_text(const Dim& value, const Parts& parts);

  KernelRequest request_;
  std::string header_;
  std::vector<Buffer> buffers_;
  Dims sizes_;  ///< The kernel's arguments, which the host evaluates.
  std::vector<std::pair<Dim, std::string>> names_;
  std::string macros_, members_;
};

/// Exact, whatever the value.
std::string float_literal(float value);

}  // namespace taut::cuda
