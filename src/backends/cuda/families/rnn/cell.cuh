// The gates of an LSTM, a GRU or a simple RNN, and what the kernels for them are told.
#pragma once

#include "backends/cuda/device/problem.cuh"

namespace taut {

enum class Cell { rnn, gru, lstm };

/// `write_rnn_problem` writes these members.
template <class P>
concept RnnProblem = KernelProblem<P> && requires(const P p, int i) {
  P::kCell, P::kGates, P::kHidden, P::kDirections;
  P::kHasSequenceResult;
  typename P::Element;  // float32, which tensor cores take as tf32
  P::kIsTrueFloat32;
  p.steps(), p.batch();
  p.length(i);      // of a sequence
  p.is_reverse(i);  // of a direction
  // An element of an operand by (direction, offset), and the address of a result by direction.
  p.projected(i, i), p.weight(i, i), p.bias(i, i), p.first_hidden(i, i), p.last_hidden(i);
  requires P::kCell != Cell::lstm || requires { p.first_cell(i, i), p.last_cell(i); };
  requires !P::kHasSequenceResult || requires { p.sequence(i); };
  requires P::kCell != Cell::rnn || requires { p.activate(0.0F); };
};

/// One hidden unit of one sequence.
struct UnitState {
  float hidden = 0, cell = 0;
};

/// `x` is the projected input, and `r` is the hidden state times the weights, plus their bias. The
/// gates are in ONNX's order.
template <class P, class Gates>
TAUT_DEVICE UnitState next_state(const P& p, UnitState old, const Gates& x, const Gates& r) {
  const auto gate = [&](int which) { return fn::sigmoid(x[which] + r[which]); };
  if constexpr (P::kCell == Cell::lstm) {
    const float cell = gate(2) * old.cell + gate(0) * fn::tanh(x[3] + r[3]);
    return {gate(1) * fn::tanh(cell), cell};
  } else if constexpr (P::kCell == Cell::gru) {
    return {(1 - gate(0)) * fn::tanh(x[2] + gate(1) * r[2]) + gate(0) * old.hidden};
  } else {
    return {p.activate(x[0] + r[0])};
  }
}

}  // namespace taut
