"""A trained model through the command that is built for Arm, beside ONNX Runtime on the host."""

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [([], 1e-5), (["--precision=fp16"], 3e-3), (["--weights=int8"], 3e-2)],
)
def test_it_agrees_with_onnx_runtime(taut, options, tolerance):
    model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    text = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    text.no_padding()
    ids = np.int64([text.encode("A small board reads the meter, and sends one number a day.").ids])
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    (wanted,) = onnxruntime.InferenceSession(model).run(None, inputs)
    (got,) = taut.run(model, inputs, "--device=cpu", "--effort=quick", *options).values()
    assert np.linalg.norm(got - wanted) < tolerance * np.linalg.norm(wanted)
