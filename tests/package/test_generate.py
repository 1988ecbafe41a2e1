import json
import threading

import language_models
import numpy as np
import pytest
import taut
from language_models import STOP, VOCABULARY, Reference, export

import onnx

PROMPTS = [[5, 9, 2, 40, 7, 11, 30], [8], [14, 3, 60]]
ENDLESS = {"stop_tokens": []}


def generator(folder, device="cpu", **options):
    return taut.Generator(folder, device=device, **{"effort": "quick", **options})


def assert_greedy(folder, prompt, tokens, margin=1e-3, **inputs):
    """Rounding may swap two close tokens, so each is judged by its logit."""
    logits = Reference(folder).logits(prompt, tokens, **inputs)
    assert (logits.max(1) - logits[range(len(tokens)), tokens]).max() <= margin
    assert len(set(tokens)) > 2


def sequences(steps):
    return [[token for token in own if token is not None] for own in zip(*steps, strict=True)]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = export(tmp_path_factory.mktemp("model"), "optimum")
    return folder, generator(folder, max_batch=64, max_length=40)


@pytest.mark.parametrize("kind", ["optimum", "genai", "translator"])
@pytest.mark.parametrize(("precision", "margin"), [("fp32", 1e-3), ("fp16", 0.2)])
def test_long_sequences_are_greedy(kind, precision, margin, device, tmp_path):
    model = generator(export(tmp_path, kind), device, precision=precision)
    for prompt in PROMPTS[:2]:
        tokens = list(model.generate(prompt, max_new_tokens=300, **ENDLESS))
        assert len(tokens) == 300
        assert_greedy(tmp_path, prompt, tokens, margin)


@pytest.mark.parametrize("kind", ["optimum", "genai", "translator"])
def test_prompts_of_different_lengths_share_a_batch(kind, device, tmp_path):
    model = generator(export(tmp_path, kind), device, max_batch=4, max_length=64, effort="normal")
    for prompts in (PROMPTS, PROMPTS[1:], PROMPTS):
        made = sequences(model.generate_batch(prompts, max_new_tokens=30, **ENDLESS))
        for prompt, tokens in zip(prompts, made, strict=True):
            assert_greedy(tmp_path, prompt, tokens)


@pytest.mark.parametrize("is_merged", [False, True])
def test_an_encoder_takes_features_and_the_decoder_the_prompt(is_merged, device, tmp_path):
    plain, folder = (export(tmp_path / name, "transcriber") for name in ("plain", "own"))
    if is_merged:
        parts = [folder / f"decoder_{part}model.onnx" for part in ("", "with_past_")]
        merged = language_models.merge(*map(onnx.load, parts))
        onnx.save(merged, folder / "decoder_model_merged.onnx")
        for part in parts:
            part.unlink()
    model = generator(folder, device)
    features = np.random.default_rng(1).standard_normal((1, 5, 32), np.float32)
    given = {"input_features": features}
    tokens = list(model.generate(PROMPTS[2], inputs=given, max_new_tokens=20, **ENDLESS))
    assert_greedy(plain, PROMPTS[2], tokens, **given)
    with pytest.raises(taut.Error, match='needs input "input_features"'):
        model.generate([1])


@pytest.mark.parametrize(
    "options", [{}, {"top_k": 5}, {"top_p": 0.7}, {"top_k": 70, "top_p": 0.9}], ids=str
)
def test_samples_follow_the_distribution(options, device, tmp_path):
    temperature, draws = 4, 100
    model = generator(export(tmp_path, "optimum"), device, max_batch=64, max_length=16)
    [logits] = Reference(tmp_path).logits(PROMPTS[0], [0])
    order = np.argsort(-logits)[: options.get("top_k")]
    weights = np.exp(logits[order] / temperature)
    weights[np.cumsum(weights) - weights >= options.get("top_p", 1) * weights.sum()] = 0
    expected = np.bincount(order, weights * 64 * draws / weights.sum(), VOCABULARY)
    counts = np.bincount(
        [
            token
            for seed in range(draws)
            for token in next(
                model.generate_batch(
                    [PROMPTS[0]] * 64, temperature=temperature, seed=seed, **options
                )
            )
        ],
        minlength=VOCABULARY,
    )
    assert (abs(counts - expected) <= 5 * np.sqrt(expected) + (expected > 0)).all()


def test_a_seed_repeats_a_sample(small):
    def sample(seed):
        return list(small[1].generate([1], temperature=5, seed=seed, **ENDLESS))

    assert sample(7) == sample(7) != sample(8)
    assert sample(None) != sample(None)
    assert len(sample(0)) == 39


def test_each_sequence_ends_with_its_stop_token(small):
    whole = sequences(small[1].generate_batch(PROMPTS, max_new_tokens=30, **ENDLESS))
    stops = [whole[0][4], whole[1][9], whole[2][2]]
    ends = [min(i for i, token in enumerate(own) if token in stops) + 1 for own in whole]
    steps = list(small[1].generate_batch(PROMPTS, stop_tokens=stops))
    assert sequences(steps) == [own[:end] for own, end in zip(whole, ends, strict=True)]
    assert len(steps) == max(ends)


def test_the_folders_settings_stop_and_suppress(small, tmp_path):
    whole = list(small[1].generate(PROMPTS[0], **ENDLESS))
    export(tmp_path, "optimum", eos_token_id=[STOP, whole[3]])
    assert list(taut.generate(tmp_path, PROMPTS[0])) == whole[: whole.index(whole[3]) + 1]
    export(
        tmp_path, "optimum", suppress_tokens=list(range(50)), begin_suppress_tokens=list(range(90))
    )
    tokens = list(generator(tmp_path / "model.onnx").generate([1], max_new_tokens=30, **ENDLESS))
    assert tokens[0] >= 90 > min(tokens) >= 50


def test_generations_interleave_and_outlive_their_generator(device, tmp_path):
    model = generator(export(tmp_path, "optimum"), device, max_length=40)
    alone = [list(model.generate(prompt, max_new_tokens=30, **ENDLESS)) for prompt in PROMPTS]
    next(model.generate([4]))  # dropped half way
    running = [model.generate(prompt, max_new_tokens=30, **ENDLESS) for prompt in PROMPTS * 2]
    del model
    results = [[], [], []]
    threads = [threading.Thread(target=results[i].extend, args=[running[3 + i]]) for i in range(3)]
    for thread in threads:
        thread.start()
    assert sequences(zip(*running[:3], strict=True)) == alone
    for thread in threads:
        thread.join()
    assert results == alone


def test_other_names_are_asked_for_in_turn(small, tmp_path):
    model = language_models.parse(language_models.OPTIMUM, lambda name: RENAMED.get(name, name))
    onnx.save(model, tmp_path / "own.onnx")
    options = {"names": {}, "max_length": 40}
    with pytest.raises(taut.Error, match=r'set names.tokens to one of "ids"'):
        generator(tmp_path / "own.onnx", **options)
    options["names"]["tokens"] = "ids"
    with pytest.raises(taut.Error, match=r"name each output and its input in `states`"):
        generator(tmp_path / "own.onnx", **options)
    options["states"] = {"new_keys": "keys_in", "new_values": "values_in"}
    with pytest.raises(taut.Error, match=r'set names.logits to one of "scores"'):
        generator(tmp_path / "own.onnx", **options)
    options["names"]["logits"] = "scores"
    with pytest.raises(taut.Error, match=r'needs input "where"'):
        generator(tmp_path / "own.onnx", **options).generate([1])
    options["names"]["positions"] = "where"
    tokens = generator(tmp_path / "own.onnx", **options).generate([1], **ENDLESS)
    assert list(tokens) == list(small[1].generate([1], **ENDLESS))


def test_group_query_attention_appends_in_place_if_its_mask_is_all_ones():
    mask = """cached = Shape<start = 2, end = 3>(past_key_valuesDOT0DOTkey)
        added = Shape<start = 1>(input_ids)  both = Add(cached, added)
        mask_shape = Concat<axis = 0>(one, both)  attention_mask = Expand(one, mask_shape)
        count ="""
    text = language_models.GENAI.replace("int64[batch, total] attention_mask, ", "")
    names = {f"present.0.{kind}": f"past_key_values.0.{kind}" for kind in ("key", "value")}
    past = [(1, 1, length, 16) for length in (0, 9, 100_000)]
    engine = taut.build(
        language_models.parse(text.replace("count =", mask)),
        effort="quick",
        states=names,
        shapes={"input_ids": (1, 1), **dict.fromkeys(names.values(), past)},
    )
    assert engine.needed_memory_bytes(dict.fromkeys(names.values(), past[2])) < 100_000 * 16


def test_a_cache_that_drops_tokens_is_refused(tmp_path):
    text = """g (int64[1, new] input_ids, float[1, past, 32] past_0)
        => (float[1, new, 97] logits, float[1, kept, 32] present_0) {
        x = Gather(table, input_ids)  logits = MatMul(x, head)  all = Concat<axis = 1>(past_0, x)
        first = Constant<value_ints = [-8]>()  end = Constant<value_ints = [9999]>()
        present_0 = Slice(all, first, end, one)
    }"""
    onnx.save(language_models.parse(text), tmp_path / "model.onnx")
    with pytest.raises(taut.Error, match='cache "past_0" must grow by the new tokens'):
        generator(tmp_path)


def test_an_integer_that_does_not_fit_its_input_is_refused(tmp_path):
    text = """g (int64[1, new] input_ids, int32[1] style, float[1, past, 32] past_0)
        => (float[1, new, 97] logits, float[1, all, 32] present_0) {
        rows = Gather(table, input_ids)  shift = Gather(table, style)  x = Add(rows, shift)
        logits = MatMul(x, head)  present_0 = Concat<axis = 1>(past_0, x)
    }"""
    onnx.save(language_models.parse(text), tmp_path / "model.onnx")
    model = generator(tmp_path, max_length=8)
    assert len(list(model.generate([1], inputs={"style": np.int64([5])}, max_new_tokens=2))) == 2
    with pytest.raises(taut.Error, match="does not fit int32"):
        list(model.generate([1], inputs={"style": np.int64([2**32 + 5])}, max_new_tokens=2))


RENAMED = {
    "input_ids": "ids",
    "logits": "scores",
    "position_ids": "where",
    "past_key_values.0.key": "keys_in",
    "past_key_values.0.value": "values_in",
    "present.0.key": "new_keys",
    "present.0.value": "new_values",
}


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ([], {}, "at least one token"),
        ([-1], {}, "token -1 is outside the vocabulary of 97"),
        ([97], {}, "token 97 is outside"),
        ("Hello", {}, "list of token ids"),
        ([1.5], {}, "list of token ids"),
        ([1] * 40, {}, "40 tokens and 1 new ones do not fit in max_length"),
        ([1], {"max_new_tokens": 40}, "do not fit in max_length, which is 40"),
        ([1], {"max_new_tokens": -1}, "cannot be -1"),
        ([1], {"temperature": -1}, "temperature cannot be -1"),
        ([1], {"temperature": 1, "top_p": 0}, "top_p must be above 0"),
        ([1], {"top_k": 5}, "need a temperature"),
        ([1], {"inputs": {"attention_mask": np.ones((1, 1))}}, "takes only a prompt"),
    ],
)
def test_bad_requests_are_refused_at_once(prompt, options, message, small):
    with pytest.raises(taut.Error, match=message):
        small[1].generate(prompt, **options)


def test_bad_folders_are_refused(tmp_path):
    with pytest.raises(taut.Error, match="has none of decoder_model_merged"):
        generator(tmp_path)
    export(tmp_path, "optimum")
    with pytest.raises(taut.Error, match="takes from 2 to 600 tokens"):
        generator(tmp_path, max_length=601)
    with pytest.raises(taut.Error, match="there are 2 prompts, but max_batch allows from 1 to 1"):
        generator(tmp_path).generate_batch([[1], [2]])
    settings = tmp_path / "generation_config.json"
    settings.write_text(json.dumps({"eos_token_id": "</s>"}))
    with pytest.raises(taut.Error, match=r"generation_config.json\", at /eos_token_id"):
        generator(tmp_path)
    settings.write_text("{")
    with pytest.raises(taut.Error, match=r"generation_config.json\" is not JSON"):
        generator(tmp_path)
