"""External data may be reached through links, but must lie with its model."""

import resource

import numpy as np
import pytest
from small_model import WANT, W, X, model, with_external_weights, write


def link(folder, links):
    for name, target in links.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(target.replace("FOLDER", str(folder)))


def check(taut, path):
    got = taut.run(path, {"x": X}, "--effort=quick")["y"]
    np.testing.assert_allclose(got, WANT, atol=1e-5)


@pytest.mark.parametrize(
    ("location", "links"),
    [
        ("w", {"model/w": "../model-private/w"}),
        ("w", {"model/w": "FOLDER/model-private/w"}),
        ("data/w", {"model/data": "../model-private"}),
        ("w", {"model/w": "next", "model/next": "../model-private/w"}),
        ("up/model-private/w", {"model/up": ".."}),
    ],
    ids=["relative", "absolute", "a folder", "a chain", "the parent"],
)
def test_a_link_out_of_the_folder_is_refused(taut, model_refused, location, links):
    write(taut.folder / "model-private/w", W.tobytes())
    write(taut.folder / "model/m.onnx", with_external_weights(location))
    link(taut.folder, links | {"model/alias.onnx": "m.onnx"})
    for name in ("m.onnx", "alias.onnx"):
        message = model_refused(f"model/{name}")
        assert "must lie inside the model's folder, but is a link to" in message
        assert "model-private/w" in message


def test_links_that_stay_inside(taut):
    write(taut.folder / "model/shards/1", W.tobytes())
    write(taut.folder / "model/m.onnx", with_external_weights("w"))
    link(taut.folder, {"model/w": "shards/1", "current": "model"})
    check(taut, "current/m.onnx")


@pytest.fixture(params=["blobs/cd/cd34", "models--a--b/blobs/1"], ids=["large", "small"])
def snapshot(taut, request):
    """Hugging Face's cache, with large files in the store that its repositories share."""
    write(taut.folder / request.param, with_external_weights("model.onnx_data"))
    write(taut.folder / "blobs/ab/ab12", W.tobytes())
    write(taut.folder / "blobs/.huggingface-shared-blobs", b"1\n")
    links = {
        "blobs/2": "../../blobs/ab/ab12",
        "snapshots/f00/onnx/model.onnx": "../../../blobs/1",
        "snapshots/f00/onnx/model.onnx_data": "../../../blobs/2",
    }
    if request.param.startswith("blobs"):
        links["blobs/1"] = f"../../{request.param}"
    link(taut.folder / "models--a--b", links)
    return taut.folder / "models--a--b/snapshots/f00/onnx"


def test_the_shared_store_of_a_hugging_face_cache(taut, snapshot):
    check(taut, snapshot / "model.onnx")
    (taut.folder / "latest.onnx").symlink_to(snapshot / "model.onnx")
    check(taut, "latest.onnx")


def test_a_link_out_of_such_a_cache(taut, model_refused, snapshot):
    blob = taut.folder / "models--a--b/blobs/2"
    blob.unlink()
    blob.symlink_to(write(taut.folder / "token", W.tobytes()))
    assert "is a link to" in model_refused(snapshot / "model.onnx")


def test_more_files_of_data_than_may_be_open(taut):
    made, count = model(), 200
    for number in range(count):
        weight = with_external_weights(f"w{number}").graph.initializer[0]
        weight.name = f"unused{number}"
        made.graph.initializer.append(weight)
        write(taut.folder / f"w{number}", W.tobytes())

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (count // 2, count // 2))

    assert (
        '"y" float32' in taut("run", write(taut.folder / "m.onnx", made), preexec_fn=limit).stdout
    )
