#include "onnx/operators/common/group_query_attention.h"

#include "ir/composites/cache_update.h"
#include "ir/quantization.h"
#include "onnx/operators/common/attention.h"

namespace taut::onnx {
namespace {

enum Position : std::uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCosines,
  kSines,
  kPositionIds,
  kBias,
  kHeadSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
};

/// `x`, if it is from 0 up to `most`. Anything else is an error of the run.
Value at_most(Value x, Dim most) {
  return checked_index(select(less(x, 0), number(x.graph(), most + 1), x), most + 1);
}

/// Where the tokens of each batch entry lie. The values are int64 [batch, 1, 1, 1].
struct Layout {
  Dim capacity;       ///< Of the cache that is returned.
  Value length;       ///< The tokens so far, with the new ones.
  Value first_query;  ///< Its position.
  Value cached;       ///< The tokens that were there before.
  Value added;        ///< The new keys that go into the cache.
  /// A windowed cache drops this many of its oldest tokens at once. 0 for a cache that keeps all.
  Dim eviction = 0;
  /// Whether the lengths follow from shapes, and show that every entry's new tokens come right
  /// after a full past.
  bool appends = false;

  Layout(Import& op, Dim queries, Dim keys, int64_t window) {
    ir::Graph& graph = op.graph();
    const auto by_entry = [&](int position) {
      const Value given = flattened(cast(op.input(position), DataType::int64));
      return along_axis(
          with_size(given, 0, op.input(kQuery).size(0),
                    format("input {} needs one length for each batch entry", position)),
          0, 4);
    };
    const Dim past = op.has_input(kPastKey) ? op.input(kPastKey, 4).size(2) : 0;
    const bool is_windowed = is_on(op, "sliding_window_cache");
    capacity = is_windowed ? past : max(op.size(kTotalLength), past);
    length = by_entry(kLastPositions) + 1;
    appends = !is_windowed && !op.has_input(kQueryLengths) && keys == queries &&
              capacity == past + keys && contents_of(view_base(length)) == Dims{capacity};
    if (appends) {
      cached = first_query = with_rank(number(graph, past), 4);
      return;
    }
    if (is_windowed) {
      const std::string rule = format("a cache of {} cannot hold a window of {}", past, window);
      expect_valid(window > 0, "{}", rule);
      graph.require(min(past - window, 0), rule);
      eviction = max(past - window, 0) + 1;
      op.ignore_inputs({kTotalLength});
    } else {
      length = at_most(length, capacity);
    }
    const Value valid = op.has_input(kQueryLengths) ? at_most(by_entry(kQueryLengths), queries)
                                                    : number(graph, queries);
    first_query = maximum(length - valid, 0);
    added = minimum(valid, number(graph, keys));
    cached = keys == queries ? first_query : maximum(length - added, 0);
    if (!is_windowed) cached = at_most(cached, past);
  }

  bool is_windowed() const { return eviction != 0; }

  /// The position of the cache's first row, once it has been given that many tokens.
  Value first_row(Value tokens) const {
    const Value step = number(tokens.graph(), eviction);
    return (maximum(tokens - number(tokens.graph(), capacity), 0) + step - 1) / step * step;
  }
};

/// The past's tokens, the new ones after each entry's own, and then zeros. A windowed cache grows
/// by the new ones, since a query may need a token that a later one evicts.
Value extend_cache(Value past, Value fresh, const Layout& layout) {
  if (layout.appends) return past ? concat({past, fresh}, 2) : fresh;
  const Dim rows = layout.capacity + (layout.is_windowed() ? fresh.size(2) : 0);
  const Value first_new =
      layout.is_windowed() ? layout.cached - layout.first_row(layout.cached) : layout.cached;
  const Value old = past ? pad_axis(past, 2, 0, rows - past.size(2)) : scalar(fresh, 0);
  const Dims shape = broadcast_shapes(fresh.graph(), old.shape(),
                                      {fresh.size(0), fresh.size(1), rows, fresh.size(3)});
  return add_composite(ir::op::CacheUpdate{2},
                       {broadcast_to(old, shape), fresh, first_new, layout.added})[0];
}

Value evict(Value extended, const Layout& layout) {
  if (!layout.is_windowed()) return extended;
  const Value dropped = layout.first_row(layout.length) - layout.first_row(layout.cached);
  return take_nearest(extended, 2, iota(extended.graph(), layout.capacity, 2, 4) + dropped);
}

/// How the cache stores keys or values: as they are, as int8, or as two 4-bit integers a byte.
class CacheFormat {
 public:
  CacheFormat(Import& op, const char* attribute, int scale_position, Value heads)
      : type_(heads.element()), bits_(op.integer("kv_cache_bit_width", 0)) {
    const std::string kind = op.choice(attribute, {"NONE", "PER_TENSOR", "PER_CHANNEL"});
    if (kind == "NONE") {
      op.ignore_inputs({scale_position});
      return;
    }
    expect_valid(bits_ == 4 || bits_ == 8, "kv_cache_bit_width is {}, not 4 or 8", bits_);
    scale_ = reshape(cast(op.input(scale_position), DataType::float32),
                     kind == "PER_TENSOR" ? Dims{} : Dims{1, heads.size(1), 1, heads.size(3)});
  }

  Value encode(Value x) const {
    if (!scale_) return x;
    const Value steps = cast(x, DataType::float32) / scale_;
    if (bits_ == 8) return saturate(steps, DataType::int8);
    const Value pairs = reshape(clamp(map(Function::round, {steps}), -8, 7) + 8,
                                {x.size(0), x.size(1), x.size(2), x.size(3) / 2, 2});
    return saturate(pick(pairs, 4, 0) + pick(pairs, 4, 1) * 16, DataType::uint8);
  }

  Value decode(Value x) const {
    if (!scale_) return x;
    if (bits_ == 8) return cast(cast(x, DataType::float32) * scale_, type_);
    const Value pairs = concat({with_axis(x & scalar(x, 15), 4), with_axis(x / 16, 4)}, 4);
    const Value quantized = reshape(pairs, {x.size(0), x.size(1), x.size(2), 2 * x.size(3)});
    return cast((cast(quantized, DataType::float32) - 8) * scale_, type_);
  }

 private:
  DataType type_;
  int64_t bits_;
  Value scale_;  ///< Null unless it is quantized.
};

Attending split_operands(Import& op) {
  const auto heads = op.attribute<int64_t>("num_heads");
  const auto key_heads = op.attribute<int64_t>("kv_num_heads");
  const Value packed =
      op.has_input(kKey) ? Value() : split_heads(op.input(kQuery), heads + 2 * key_heads);
  const auto operand = [&](int position, int64_t first, int64_t count) {
    return packed ? slice(packed, 1, first, count) : split_heads(op.input(position), count);
  };
  Attending a{operand(kQuery, 0, heads), operand(kKey, heads, key_heads),
              operand(kValue, heads + key_heads, key_heads), op.real("scale", 0),
              std::max(op.real("softcap", 0), 0.0)};
  const Dim keys = a.key.size(2);
  const std::string rule = format("{} queries need as many keys and values, or none, not {} and {}",
                                  a.query.size(2), keys, a.value.size(2));
  op.graph().require(min(keys, ir::distance(keys, a.query.size(2))), rule);
  a.value = with_size(a.value, 2, keys, rule);
  return a;
}

void normalize_heads(Import& op, Attending& a) {
  const double shared = op.real("qk_norm_epsilon", 1e-6F);
  const double query_epsilon = op.real("q_norm_epsilon", shared);
  const double key_epsilon = op.real("k_norm_epsilon", shared);
  if (!op.has_input(kQueryNorm) && !op.has_input(kKeyNorm)) return;
  const auto normalized = [&](Value x, int position, double epsilon) {
    return cast(op.apply("RMSNormalization", {x, op.input(position, 1)}, {{"epsilon", epsilon}}),
                x.element());
  };
  a.query = normalized(a.query, kQueryNorm, query_epsilon);
  a.key = normalized(a.key, kKeyNorm, key_epsilon);
}

/// The queries' rows in the tables of angles, as [batch, 1, query].
Value rotary_positions(Import& op, const Attending& a, const Layout& layout) {
  const Value counted = a.query_positions();
  // Padding may lie past the end of the tables.
  const Value steps =
      op.has_input(kQueryLengths)
          ? select(less(counted, layout.length - layout.first_query), counted, -layout.first_query)
          : counted;
  if (!op.has_input(kPositionIds)) return without_axis(layout.first_query + steps, 3);

  // ONNX Runtime reads the ids as consecutive rows of one for each query, even from wider ones.
  const Value given = flattened(cast(op.input(kPositionIds, 2), DataType::int64));
  const Value starts =
      iota(op.graph(), op.input(kPositionIds).size(0), 0, 3) * number(op.graph(), a.query.size(2));
  const Value ids = gather(given, 0, {starts + without_axis(counted, 3)});
  if (op.has_input(kQueryLengths)) return ids;
  // On a first prompt, all entries count on from the very first id.
  const Value is_first = equal(reshape(cast(op.input(kTotalLength), DataType::int64), {}),
                               number(op.graph(), a.query.size(2)));
  const Value start = gather(given, 0, {number(op.graph(), 0)});
  return select(is_first, start + without_axis(counted, 3), ids);
}

void rotate_heads(Import& op, Attending& a, const Layout& layout) {
  const bool interleaved = is_on(op, "rotary_interleaved");
  if (!is_on(op, "do_rotary")) return op.ignore_inputs({kCosines, kSines, kPositionIds});
  const Value rows = rotary_positions(op, a, layout);
  for (Value* x : {&a.query, &a.key}) {
    const Value own = slice(rows, 2, 0, x->size(2));
    *x = rotate(*x, gather(op.input(kCosines, 2), 0, {own}), gather(op.input(kSines, 2), 0, {own}),
                interleaved);
  }
}

bool has_sinks(Import& op) { return is_on(op, "smooth_softmax") || op.has_input(kHeadSinks); }

/// Applies the mask and the bias, and returns the mask.
Value mask_keys(Import& op, Attending& a, const Layout& layout, int64_t window) {
  const Value query = layout.first_query + a.query_positions();
  const Value key = layout.is_windowed() ? a.key_positions() + layout.first_row(layout.cached)
                                         : a.key_positions();
  Value visible = less(key, layout.length);
  const bool causal = op.flag("causal", true);
  expect_valid(causal || window < 0, "local_window_size is {}, but needs causal=1", window);
  if (causal) visible = visible & less_equal(key, query);
  if (window >= 0) visible = visible & less(query - key, static_cast<double>(window));
  // A sink would be the last key, and so move the diagonal.
  a.causal = layout.appends && causal && window < 0 && !has_sinks(op);
  if (!a.causal) a.allow_only(visible);
  if (!op.has_input(kBias)) return visible;

  // Its columns are positions, whatever the cache holds.
  const Value bias = op.input(kBias, 4);
  const Dims shape{a.query.size(0), bias.size(1), bias.size(2), bias.size(3)};
  const Value columns = broadcast_to(select(less(key, layout.length), key, 0),
                                     {shape[0], shape[1], shape[2], key.size(3)});
  a.add_bias(select(visible, take_along(broadcast_to(bias, shape), 3, columns), 0));
  return visible;
}

/// A sink takes a share of the softmax and gives nothing: a key and a value of zeros, whose bias is
/// its score.
void add_sinks(Import& op, Attending& a) {
  if (!has_sinks(op)) return;
  const Value is_sink =
      equal(iota(op.graph(), a.key.size(2) + 1, 3, 4), number(op.graph(), a.key.size(2)));
  const Value score = op.has_input(kHeadSinks)
                          ? along_axis(cast(op.input(kHeadSinks, 1), a.bias.element()), 1, 4)
                          : scalar(a.bias, 0);
  a.bias = select(is_sink, score, pad_axis(a.bias, 3, 0, 1));
  a.key = pad_axis(a.key, 2, 0, 1);
  a.value = pad_axis(a.value, 2, 0, 1);
}

/// The scores before or after the softmax, with zeros for the hidden keys. Null unless asked for.
Value score_output(Import& op, const Attending& a, const Layout& layout, Value visible) {
  const int64_t stage = op.integer("qk_output", 0);
  expect_valid(stage >= 0 && stage <= 2, "qk_output is {}, not 0, 1 or 2", stage);
  if (stage == 0 || layout.is_windowed()) return {};
  const auto cropped = [&](Value x) { return slice(x, 3, 0, op.size(kTotalLength)); };
  return cast(select(cropped(visible), cropped(a.stages()[stage + 1]), 0), a.query.element());
}

}  // namespace

Values group_query_attention(Import& op) {
  Attending a = split_operands(op);
  const int64_t window = op.integer("local_window_size", -1);
  const Layout layout(op, a.query.size(2), a.key.size(2), window);
  normalize_heads(op, a);
  rotate_heads(op, a, layout);

  const auto through_cache = [&](Value& x, int past, const char* quantization, int scale) {
    const CacheFormat format(op, quantization, scale, x);
    const Value extended = extend_cache(op.optional_input(past), format.encode(x), layout);
    x = format.decode(extended);
    return evict(extended, layout);
  };
  const Value present_key = through_cache(a.key, kPastKey, "k_quant_type", kKeyScale);
  const Value present_value = through_cache(a.value, kPastValue, "v_quant_type", kValueScale);
  const Value visible = mask_keys(op, a, layout, window);
  add_sinks(op, a);
  return {join_heads(a.result()), present_key, present_value, score_output(op, a, layout, visible)};
}

}  // namespace taut::onnx
