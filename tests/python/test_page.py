"""The page of `inspect --html` and `compare --html`, in headless Chromium."""

import json
import shutil

import networks
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import onnx

ODD_NAMES = [
    "</script><script>window.escaped = 1</script>",
    '<img src=x onerror="window.escaped = 1">',
    "<!--<script>@data@",
    "*/ #error \\\n\"' $(touch escaped) `touch escaped`",
    "../../escaped\u2028é",
]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser, taut):
    """No page may have an error, or ask for anything but itself."""
    page, problems, requests = browser.new_page(viewport={"width": 1400, "height": 900}), [], []
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    address = (taut.folder / "page.html").as_uri()

    def load():
        page.goto(address)
        return page

    yield load
    page.close()
    assert (problems, set(requests)) == ([], {address})


def data_of(page):
    return json.loads(page.locator("#data").text_content())


def painted_colours(page, chart):
    count = """canvas => new Set(new Uint32Array(canvas.getContext("2d")
        .getImageData(0, 0, canvas.width, canvas.height).data.buffer)).size"""
    return page.locator(f"#{chart} canvas").evaluate(count)


def test_the_views_show_the_plan_and_follow_each_other(taut, visit, device):
    model = networks.cnn(taut.folder, 2)
    taut("inspect", model, "--html=page.html", f"--device={device}")
    page = visit()
    data = data_of(page)
    steps = data["steps"]
    assert page.locator(".row").count() == len(steps) > 8
    assert all(painted_colours(page, chart) > 5 for chart in ("timeline", "roofline", "memory"))
    assert page.locator("#errors").is_hidden()

    page.fill("#search", "/OUTER")
    [outer] = [step for step in steps if "/outer" in step["nodes"]]
    assert page.locator("#matches").inner_text() == "1 of 1"
    assert (
        page.locator("#details h2").inner_text() == f"Step {outer['step']}: {outer['operations']}"
    )
    assert outer["family"] in page.locator("#details dl").inner_text()
    sources = {node for number in outer["sources"] for node in steps[number]["nodes"]}
    assert {"/inner", "/p"} <= sources
    page.locator("#details button").first.click()
    assert page.locator(".row.chosen .number").inner_text() == str(outer["sources"][0])

    timeline = page.locator("#timeline canvas")
    width, total = timeline.bounding_box()["width"], sum(step["ms"] for step in steps)
    slowest = max(steps, key=lambda step: step["ms"])
    middle = sum(step["ms"] for step in steps[: slowest["step"]]) + slowest["ms"] / 2
    timeline.click(position={"x": width * middle / total, "y": 10})
    assert page.locator(".row.chosen .number").inner_text() == str(slowest["step"])

    blocks = data["memory"]["blocks"]
    assert 0 < max(block["offset"] + block["bytes"] for block in blocks) <= data["memory"]["bytes"]
    for i, a in enumerate(blocks):
        for b in blocks[:i]:
            together = a["first"] <= b["last"] and b["first"] <= a["last"]
            apart = (
                a["offset"] >= b["offset"] + b["bytes"] or b["offset"] >= a["offset"] + a["bytes"]
            )
            assert apart or not together


def test_a_comparison_opens_at_the_first_error(taut, visit):
    body = "a = Tanh(x)  b = MatMul(a, w)  c = MatMul(b, large)  d = Relu(c)  y = MatMul(d, w)"
    weights = networks.seeded(w=(16, 16)) | {"large": np.full((16, 16), 6e4, np.float32)}
    model = networks.save(
        taut.folder / "m.onnx", "(float[8,16] x) => (float[8,16] y)", body, weights
    )
    taut(
        "compare",
        model,
        "--precision=fp16",
        "--node-precision=*=fp16",
        "--html=page.html",
        status=1,
    )
    page = visit()
    assert "not finite" in page.locator("#details li.bad").first.inner_text()
    assert "/d" in page.locator(".row.chosen").inner_text()
    assert painted_colours(page, "errors") > 5


def test_a_plan_with_a_loop_and_sizes_from_data(taut, visit):
    body = """at = NonZero(x)  c = Cast<to=1>(at)  f = Softmax(c)
        y = Loop(three, , f) <body = b (int64 i, bool go, float[1,m] v) => (bool on, float[1,m] w) {
            on = Identity(go)  w = Tanh(v) }>"""
    model = networks.save(
        taut.folder / "m.onnx", "(float[9] x) => (float[1,m] y)", body, {"three": np.int64(3)}
    )
    taut("inspect", model, "--html=page.html")
    page = visit()
    assert "tanh" in page.locator("#rows").inner_text()
    assert "during each run" in page.locator("#memory h2").inner_text()


def test_two_thousand_nodes_stay_responsive(taut, visit):
    layers = [
        f"p{i} = MatMul(h{i}, w)  h{i + 1} = Add(p{i}, h{max(i - 9, 0)})" for i in range(1000)
    ]
    weights = {"w": networks.seeded(w=(16, 16))["w"] / 8}
    signature = "(float[4,16] h0) => (float[4,16] h1000)"
    model = networks.save(taut.folder / "m.onnx", signature, " ".join(layers), weights)
    taut("compare", model, "--html=page.html")
    page = visit()
    assert page.locator("#figures dd").first.inner_text() == "2000"
    assert page.evaluate("performance.getEntriesByType('navigation')[0].loadEventEnd") < 2000

    times = page.evaluate("""async () => {
        const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        const [search, scroller] = ["search", "scroller"].map((id) => document.getElementById(id));
        const times = [];
        for (let i = 0; i < 40; ++i) {
            const start = performance.now();
            if (i % 2) scroller.scrollTop = 577 * i;
            else search.value = `/p${i}`, search.dispatchEvent(new Event("input"));
            await frame();
            times.push(performance.now() - start);
        }
        return times; }""")
    print(f"to the next frame: median {np.median(times):.0f} ms, most {max(times):.0f} ms")
    assert np.percentile(times, 90) < 100
    assert page.locator(".row").count() < 50
    page.fill("#search", "/p999")
    assert "/h1000" in page.locator(".row.chosen").inner_text()


@pytest.fixture
def oddly_named(taut):
    """Each name is a node's and its result's. The input and a size have such names too."""
    names = ["in" + ODD_NAMES[3], *ODD_NAMES]
    nodes = [
        onnx.helper.make_node(
            "MatMul" if i % 2 else "Tanh", [names[i], "w"][: 1 + i % 2], [name], name
        )
        for i, name in enumerate(ODD_NAMES)
    ]
    x, y = (onnx.helper.make_tensor_value_info(name, 1, [ODD_NAMES[3], 16]) for name in names[::5])
    weights = onnx.numpy_helper.from_array(networks.seeded(w=(16, 16))["w"], "w")
    graph = onnx.helper.make_graph(nodes, "g", [x], [y], [weights])
    opsets = [onnx.helper.make_opsetid("", 21)]
    (taut.folder / "a/b").mkdir(parents=True)
    taut.folder /= "a/b"
    onnx.save(
        onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), taut.folder / "<b>.onnx"
    )
    return "<b>.onnx"


def test_names_stay_text_on_the_page(taut, oddly_named, visit):
    taut("compare", oddly_named, "--html=page.html", "--mark-all")
    page = visit()
    for name in ODD_NAMES:
        page.fill("#search", name.partition("\n")[0])
        assert name in page.locator("#details li").all_text_contents()
    assert page.locator("h1").inner_text() == oddly_named
    assert page.evaluate("[window.escaped, document.images.length, document.scripts.length]") == [
        None,
        0,
        2,
    ]


def test_names_stay_text_in_json_code_and_file_names(taut, oddly_named, root):
    taut(
        "bench",
        oddly_named,
        "--duration=0",
        "--trace=t.json",
        "--json=b.json",
        "--outputs=out",
        "--mark-all",
    )
    steps = json.loads((taut.folder / "b.json").read_text())["steps"]
    assert {node for step in steps for node in step["nodes"]} == set(ODD_NAMES)
    events = json.loads((taut.folder / "t.json").read_text())["traceEvents"]
    assert {node for e in events for node in e.get("args", {}).get("nodes", [])} == set(ODD_NAMES)
    assert {path.name for path in (taut.folder / "out").iterdir()} == {
        f"output_{i}.pb" for i in range(5)
    }
    assert not list(taut.folder.parents[1].rglob("escaped*"))
    if (root / "build/lib/taut/cuda_build.so").exists():
        taut("build", oddly_named, "--target=sm_90", "-o", "plan")  # "#error" would stop NVRTC


def test_a_step_shows_why_kernel_families_declined(taut, visit):
    model = networks.cnn(taut.folder, 2)
    taut("inspect", model, "--html=page.html", "--device=cpu", "--no-vendor-libraries")
    page = visit()
    page.fill("#search", "/OUTER")
    reason = "vendor/onednn: the build leaves out the vendor libraries"
    assert reason in page.locator("#details li").all_inner_texts()
