"""Tiny language models in the forms that exporters give them, and a plain loop to compare with."""

import json

import numpy as np
import onnxruntime

import onnx

VOCABULARY, WIDTH, HEADS, POSITIONS = 97, 32, 2, 600
STOP = 96
HEADER = '<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]>'
PAST = "float[batch, {heads}, past, {size}] past_key_values.0.{kind}"
PRESENT = "float[batch, {heads}, total, {size}] present.0.{kind}"


def ports(pattern, part="", heads=HEADS, size=16):
    named = (pattern.format(heads=heads, size=size, kind=part + kind) for kind in ("key", "value"))
    return ", ".join(named).replace(".", "DOT")


def heads_of(name, source):
    return f"""{name}_flat = MatMul({source}, w{name})
        {name}_split = Reshape({name}_flat, split)
        {name} = Transpose<perm = [0, 2, 1, 3]>({name}_split)"""


def joined(name, source):
    return f"""{name}_moved = Transpose<perm = [0, 2, 1, 3]>({source})
        {name} = Reshape({name}_moved, join)"""


SELF_ATTENTION = f"""{heads_of("q", "x")} {heads_of("k", "x")} {heads_of("v", "x")}
    own, presentDOT0DOTPARTkey, presentDOT0DOTPARTvalue = Attention<is_causal = 1>(
        q, k, v, MASK, past_key_valuesDOT0DOTPARTkey, past_key_valuesDOT0DOTPARTvalue)
    {joined("mixed", "own")}"""
HEAD = "sum = Add(x, mixed)  hidden = Tanh(sum)  logits = MatMul(hidden, head)"
LOGITS = f"float[batch, new, {VOCABULARY}] logits"
TOKENS = "int64[batch, new] input_ids"

OPTIMUM = f"""g ({TOKENS}, int64[batch, total] attention_mask, int64[batch, new] position_ids,
    {ports(PAST)}) => ({LOGITS}, {ports(PRESENT)}) {{
    words = Gather(table, input_ids)  places = Gather(angles, position_ids)  x = Add(words, places)
    flags = Cast<to = 9>(attention_mask)  keys = Unsqueeze(flags, middle)
    query_shape = Shape(input_ids)  query_rows = Concat<axis = 0>(query_shape, one)
    trues = ConstantOfShape<value = bool[1] {{1}}>(query_rows)  queries = Unsqueeze(trues, one)
    mask = And(keys, queries)
    {SELF_ATTENTION.replace("PART", "").replace("MASK", "mask")} {HEAD}
}}"""

GENAI = f"""g ({TOKENS}, int64[batch, total] attention_mask, {ports(PAST, heads=1, size="head")})
    => ({LOGITS}, {ports(PRESENT, heads=1, size="head")}) {{
    count = ReduceSum<keepdims = 0>(attention_mask, one)  last = Sub(count, one)
    lengths = Cast<to = 6>(last)  size = Shape<start = 1>(attention_mask)
    total = Cast<to = 6>(size)
    x = Gather(table, input_ids)  packed = MatMul(x, wpacked)
    mixed, presentDOT0DOTkey, presentDOT0DOTvalue = com.microsoft.GroupQueryAttention
        <num_heads = {HEADS}, kv_num_heads = 1, do_rotary = 1>(packed, , ,
        past_key_valuesDOT0DOTkey, past_key_valuesDOT0DOTvalue, lengths, total, cosines, sines)
    {HEAD}
}}"""

ENCODED = f"float[batch, source, {WIDTH}] encoder_hidden_states"
TEXT_ENCODER = f"""g (int64[batch, source] input_ids, int64[batch, source] attention_mask)
    => (float[batch, source, {WIDTH}] last_hidden_state) {{
    rows = Gather(table, input_ids)  real = Cast<to = 1>(attention_mask)
    each = Unsqueeze(real, two)
    last_hidden_state = Mul(rows, each)
}}"""
SPEECH_ENCODER = f"""g (float[batch, 5, {WIDTH}] input_features)
    => (float[batch, 5, {WIDTH}] last_hidden_state) {{
    last_hidden_state = Tanh(input_features)
}}"""
CROSS = ports(PRESENT, "encoder.").replace("total", "source")
FIRST_DECODER = f"""g ({ENCODED}) => ({CROSS}) {{
    {heads_of("ck", "encoder_hidden_states")} {heads_of("cv", "encoder_hidden_states")}
    presentDOT0DOTencoderDOTkey = Identity(ck)  presentDOT0DOTencoderDOTvalue = Identity(cv)
}}"""


def later_decoder(has_mask):
    mask = "int64[batch, source] encoder_attention_mask, " if has_mask else ""
    flags = "flags = Cast<to = 9>(encoder_attention_mask)  mask = Unsqueeze(flags, middle)"
    return f"""g ({mask}{TOKENS}, {ports(PAST, "decoder.")},
        {ports(PAST, "encoder.").replace("past,", "source,")})
        => ({LOGITS}, {ports(PRESENT, "decoder.")}) {{
        words = Gather(table, input_ids)  {heads_of("cq", "words")} {flags if has_mask else ""}
        across = Attention(cq, past_key_valuesDOT0DOTencoderDOTkey,
            past_key_valuesDOT0DOTencoderDOTvalue{", mask" if has_mask else ""})
        {joined("seen", "across")}  both = Add(words, seen)
        step = Shape<start = 2, end = 3>(past_key_valuesDOT0DOTdecoderDOTkey)
        place = Gather(angles, step)  x = Add(both, place)
        {SELF_ATTENTION.replace("PART", "decoderDOT").replace("MASK", "")} {HEAD}
    }}"""


def weights():
    random = np.random.default_rng(0)
    shapes = {
        "table": (VOCABULARY, WIDTH),
        "angles": (POSITIONS, WIDTH),
        "head": (WIDTH, VOCABULARY),
    }
    found = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    for name in ("q", "k", "v", "cq", "ck", "cv", "packed"):
        columns = 2 * WIDTH if name == "packed" else WIDTH
        found[f"w{name}"] = 0.3 * random.standard_normal((WIDTH, columns), np.float32)
    turns = np.arange(POSITIONS, dtype=np.float32)[:, None] * 0.5 ** np.arange(8, dtype=np.float32)
    sizes = {
        "split": [0, 0, HEADS, 16],
        "join": [0, 0, WIDTH],
        "middle": [1, 2],
        "one": [1],
        "two": [2],
    }
    found |= {name: np.array(values, np.int64) for name, values in sizes.items()}
    return found | {"cosines": np.cos(turns), "sines": np.sin(turns)}


def parse(text, rename=lambda name: name):
    model = onnx.parser.parse_model(HEADER + text)
    graph = model.graph
    for port in (*graph.input, *graph.output):
        port.name = rename(port.name.replace("DOT", "."))
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [rename(name.replace("DOT", ".")) for name in names]
    read = {name for node in graph.node for name in node.input}
    graph.initializer.extend(
        onnx.numpy_helper.from_array(value, name)
        for name, value in weights().items()
        if name in read
    )
    return model


def merge(first, later):
    """One model with both as the branches of an If."""
    helper = onnx.helper
    outputs = [*later.graph.output, *first.graph.output]
    branches = {}
    for name, part in {"then_branch": later.graph, "else_branch": first.graph}.items():
        made = {port.name for port in part.output}
        nodes = [*part.node, *(
            helper.make_node("Constant", [], [port.name], value_floats=[0.0])
            for port in outputs if port.name not in made
        )]  # fmt: skip
        branches[name] = helper.make_graph(nodes, name, [], outputs, part.initializer)
    flag = helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1])
    choice = helper.make_node("If", [flag.name], [port.name for port in outputs], **branches)
    inputs = [*later.graph.input, *first.graph.input, flag]
    return helper.make_model(
        helper.make_graph([choice], "g", inputs, outputs), opset_imports=later.opset_import
    )


def export(folder, kind, **settings):
    """`kind` is "optimum", "genai", "translator" or "transcriber"."""
    folder.mkdir(exist_ok=True)
    settings = {"eos_token_id": STOP, **settings}
    if kind == "genai":
        models = {"graph": parse(GENAI)}
        decoder = {"filename": "graph.onnx", "head_size": 16}
        files = {
            "genai_config": {"model": settings | {"decoder": decoder, "context_length": POSITIONS}}
        }
    else:
        models = {"model": parse(OPTIMUM)}
        settings = {"decoder_start_token_id": 3, **settings}
        files = {"generation_config": settings, "config": {"n_positions": POSITIONS}}
    if kind in ("translator", "transcriber"):
        is_text = kind == "translator"
        models = {
            "encoder_model": parse(TEXT_ENCODER if is_text else SPEECH_ENCODER),
            "decoder_model": parse(FIRST_DECODER),
            "decoder_with_past_model": parse(later_decoder(is_text)),
        }
    for name, model in models.items():
        onnx.save(model, folder / f"{name}.onnx")
    for name, contents in files.items():
        (folder / f"{name}.json").write_text(json.dumps(contents))
    return folder


class Reference:
    """ONNX Runtime on one sequence, a token at a time."""

    def __init__(self, folder):
        self.sessions = {
            path.stem: onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
            for path in folder.glob("*.onnx")
        }

    def run(self, model, values):
        session = self.sessions[model]
        results = session.run(None, {port.name: values[port.name] for port in session.get_inputs()})
        names = [port.name.replace("present", "past_key_values") for port in session.get_outputs()]
        return dict(zip(names, results, strict=True))

    def logits(self, prompt, new, **inputs):
        """For each of the new tokens, the logits that it was chosen from."""
        values, first = dict(inputs), list(prompt)
        decoder = min(self.sessions.keys() - {"encoder_model", "decoder_model"})
        if "encoder_model" in self.sessions:
            mask = np.ones((1, len(prompt)), np.int64)
            text = {"input_ids": np.array([prompt]), "attention_mask": mask}
            encoded = self.run("encoder_model", values | text)["last_hidden_state"]
            values = self.run("decoder_model", {"encoder_hidden_states": encoded})
            values["encoder_attention_mask"] = mask
            first = first if inputs else [3]
        for port in self.sessions[decoder].get_inputs():
            if port.name.startswith("past"):
                values.setdefault(port.name, np.zeros((1, port.shape[1], 0, 16), np.float32))
        rows = []
        for position, token in enumerate([*first, *new[:-1]]):
            values["input_ids"], values["position_ids"] = (
                np.array([[token]]),
                np.array([[position]]),
            )
            values["attention_mask"] = np.ones((1, position + 1), np.int64)
            values |= self.run(decoder, values)
            rows.append(values["logits"][0, 0])
        return np.array(rows[len(first) - 1 :])
