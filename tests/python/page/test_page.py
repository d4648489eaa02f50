"""The page of `dump("html")`, in a real browser."""

import itertools
import json
import re

import numpy as np
import pytest
import torch
from browser import Browser
from missing_op import missing_op

import frit

LAYERS = 30
HOSTILE = [
    '</script><img src=x onerror="window.hacked=1">',
    "<!--<script>",
    "\"'`${window.hacked=1}\\",
    "line\u2028break\u2029\x01",
    "&lt;b&gt; 😀 </svg></title>",
]


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    yield chromium
    assert chromium.events_of("Runtime.exceptionThrown", "Log.entryAdded") == []
    assert len(chromium.events_of("Network.requestWillBeSent")) == 1


def attend_and_mix(x, weight):
    scores = frit.softmax(x * 0.3, -1)
    return frit.relu(scores @ weight)


@pytest.fixture(scope="module")
def small_page():
    function = frit.compile(attend_and_mix)
    function(frit.randn((4, 64)), frit.randn((64, 32)))
    return frit.explain(function, frit.randn((100, 64)), frit.randn((64, 32)))


def encoder(x, mask, layers):
    mask = frit.log(mask)
    for query, key, value, out, up, down in layers:
        q, k, v = ((x @ w).reshape(1, 16, 2, 16).transpose(1, 2) for w in (query, key, value))
        mixed = frit.softmax(q @ k.transpose(2, 3) * 0.25 + mask, -1) @ v
        x = frit.layer_norm(x + mixed.transpose(1, 2).reshape(16, 32) @ out, [32])
        x = frit.layer_norm(x + frit.gelu(x @ up) @ down, [32])
    return x


@pytest.fixture(scope="module")
def model_page():
    layers = [[frit.randn((32, 32)) for _ in range(6)] for _ in range(LAYERS)]
    return frit.explain(encoder, frit.randn((16, 32)), frit.ones((16, 16)), layers)


def data_of(page):
    return json.loads(re.search('application/json">(.*?)</script>', page)[1])


def overlapping(browser, selector):
    boxes = browser.each(selector, "element.getBoundingClientRect().toJSON()")
    assert boxes
    return [
        (a, b)
        for a, b in itertools.combinations(boxes, 2)
        if a["top"] < b["bottom"] and b["top"] < a["bottom"]
        if a["left"] < b["right"] and b["left"] < a["right"]
    ]


def test_a_click_on_a_step_shows_its_lines_reasons_code_and_speed(browser, small_page):
    browser.open(small_page)
    assert browser.each(".box .title") == ["#0 kernel", "#1 matmul"]
    assert browser.each(".box.kernel .computed text") == ["mul", "softmax"]
    assert browser.each(".box.matmul .computed text") == ["matmul", "relu"]
    assert len(browser.each(".link")) == 1

    browser.click(".box .band")
    (details,) = browser.each("#details")
    assert "scores = frit.softmax(x * 0.3, -1)" in details
    assert "relu" not in details
    assert "needs its operands whole in memory" in details
    assert re.search(r"[\d.]+ GB/s51.2 kB[\d.]+ GFLOP/s", details)
    assert "parallel" in browser.each("pre")[0]
    browser.click("[data-tab=code]")
    assert "ret" in browser.each("pre")[0]

    browser.click(".card button")
    assert browser.each(".box.selected .title") == ["#1 matmul"]


def test_the_overview_has_guards_and_recompiles(browser, small_page):
    browser.open(small_page)
    (details,) = browser.each("#details")
    assert "Recompiled: size 0 of tensor 0 changed from 4 to 100" in details
    assert "f32[s0, 64]" in details
    browser.click(".card button")
    (details,) = browser.each("#details")
    assert "f32[4, 64]" in details
    assert "GB/s" not in details, "only the second variant was profiled"


def test_light_and_dark(browser, small_page):
    def brightness():
        (colour,) = browser.each("body", "getComputedStyle(element).backgroundColor")
        return int(re.search(r"\d+", colour)[0])

    browser.open(small_page, scheme="dark")
    assert brightness() < 64
    browser.click("#theme")
    assert brightness() > 192


def test_a_whole_model_is_small_and_legible(browser, model_page):
    data = data_of(model_page)
    ((variant,),) = data["functions"]
    assert len(variant["nodes"]) > 900
    assert len(variant["steps"]) > 8 * LAYERS
    assert len(data["kernels"]) < 10
    assert len(model_page) < 700_000

    browser.open(model_page)
    for _ in ("without views", "with them"):
        assert overlapping(browser, ".box .outline") == []
        assert overlapping(browser, ".pill rect") == []
        assert browser.each("#canvas", "element.scrollWidth")[0] < 1200
        browser.click("#views")


def test_search_sorting_and_the_keyboard(browser, model_page):
    steps = data_of(model_page)["functions"][0][0]["steps"]
    browser.open(model_page)
    browser.press("/", *"GELU")
    of_that_line = ["matmul, gelu", "matmul, add", "layer_norm"]
    assert browser.each("#steps .name") == of_that_line * LAYERS
    assert len(browser.each(".box:not(.unmatched)")) == 3 * LAYERS

    browser.press("Enter", "ArrowDown", *"jjjk")
    second = [index for index, step in enumerate(steps) if "gelu" in step["name"]][1]
    assert browser.each(".box.selected .title") == [f"#{second} matmul"]
    (top,) = browser.each(".box.selected", "element.getBoundingClientRect().top")
    assert 0 < top < 860
    browser.press("/", "Escape")
    assert browser.each(".box.selected") == []

    browser.click("#by-time")
    times = [steps[int(number)]["seconds"] for number in browser.each("#steps .badge")]
    assert times == sorted((step["seconds"] for step in steps), reverse=True)


def test_names_stay_text(browser, tmp_path):
    inputs = [
        {"id": f"x{index}", "name": name, "dtype": "f64", "sizes": [3 + index]}
        for index, name in enumerate(HOSTILE)
    ]
    nodes = [
        {"id": f"y{index}", "op": "neg", "args": {"input": f"x{index}"}, "source": name}
        for index, name in enumerate(HOSTILE)
    ]
    graph = {"format": 1, "inputs": inputs, "nodes": nodes, "outputs": [y["id"] for y in nodes]}
    (tmp_path / "graph.json").write_text(json.dumps(graph))
    arguments = [np.ones(each["sizes"]) for each in inputs]
    browser.open(frit.explain(frit.load(tmp_path / "graph.json"), *arguments))
    assert set(HOSTILE) <= set(browser.each("#details code"))
    for index, name in enumerate(HOSTILE):
        browser.click("#steps button", index)
        assert browser.each(".line-of-source .faint") == [name]
        assert browser.each(".box.selected .input title")[0].startswith(name)
    assert browser.each("img, script", "element.tagName") == ["SCRIPT"] * 2
    assert browser.evaluate("window.hacked") is None


def test_writes_and_functions_with_no_steps(browser):
    def update(cache, row):
        cache[2] = row * 2
        return cache[1:3].sum(0)

    browser.open(frit.explain(update, frit.zeros((8, 16)), frit.ones((16,))))
    assert browser.each(".pill.result text") == ["into arg0", "result 0"]
    browser.open(frit.explain(lambda x: x[1:], frit.ones((3,))))
    assert "Nothing is computed" in browser.each("#canvas")[0]


def test_the_regions_of_a_torch_function(browser):
    def broken(x):
        x = x.exp() + 1
        torch._dynamo.graph_break()
        return (x @ x).tanh()

    x = torch.ones(16, 16)
    assert [step.name for step in frit.profile(broken, x).steps] == ["exp, add", "mm, tanh"]
    browser.open(frit.explain(broken, x))
    assert [name.split(" · ")[0] for name in browser.each("option")] == ["Region 1", "Region 2"]
    with pytest.raises(frit.ArgumentError, match="no code compiled by frit"):
        frit.profile(lambda x: x, x)


@pytest.mark.filterwarnings("ignore:frit.*falls back")
@pytest.mark.parametrize("has_region", [False, True])
def test_what_falls_back_is_listed(browser, has_region):
    def function(x):
        return missing_op(x.exp() if has_region else x)

    browser.open(frit.explain(function, torch.eye(4)))
    (card,) = browser.each(".fallback")
    assert "frit_tests.missing" in card and "frit has no such op" in card
