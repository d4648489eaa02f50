"""Runs published models, unmodified, through the backend with its fallback off.

    models.py                    # downloads about 800 MB from Hugging Face on first use
    models.py --only distilgpt2 --no-freeze

Outputs must be those of PyTorch's eager mode. Memory is reported beside eager's: "call" is how far
one warm call raises the resident set, and "kept" is what stays resident after compiling, which is
packed weights, code, and the graphs that PyTorch holds.
"""

import argparse
import copy
import sys
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
import transformers
from memory import LIBC, peak_of, settled_megabytes
from torch import Tensor, nn

from frit.backend.regions.region import Region

Options = dict[str, bool]
MEGABYTE = 1 << 20
# Of the measurement: stacks, Python's objects and partly used pages.
NOISE_MEGABYTES = 1

SENTENCES = [
    "The lighthouse keeper counted the ships that passed before dawn.",
    "It is raining again.",
    "Nobody had told the goats that the vegetable garden was out of bounds, and by noon they had "
    "eaten the beans, the lettuces and most of a straw hat.",
    "A compiler turns a program into",
    "Once upon a time, in a town by the sea, there lived",
]


def compiled(function: Callable[..., Any], options: Options) -> Callable[..., Any]:
    ours: Callable[..., Any]
    ours = torch.compile(function, backend="frit", fullgraph=True, options=options)
    return ours


def largest_error(actual: Tensor, expected: Tensor) -> float:
    """As a share of the mean magnitude. Raises if any is past 1e-4 of that and of its own."""
    scale = float(expected.abs().mean())
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4 * scale)
    return float((actual - expected).abs().max()) / scale


def check(
    model: nn.Module, run: Callable[[Any, Any], Tensor], inputs: list[Any], options: Options
) -> None:
    """Memory is measured on the last of the inputs."""
    expected = [run(model, given) for given in inputs]
    eager_peak = peak_of(lambda: run(model, inputs[-1]))
    before = settled_megabytes()
    ours = compiled(model, options)
    error = max(
        largest_error(run(ours, given), wanted)
        for given, wanted in zip(inputs, expected, strict=True)
    )
    kept = settled_megabytes() - before
    peak = peak_of(lambda: run(ours, inputs[-1]))
    weights = sum(each.nbytes for each in model.parameters()) / MEGABYTE
    print(f"  outputs agree on {len(inputs)} inputs, to {error:.1e} of their mean magnitude")
    print(f"  MB: weights {weights:.0f}, kept {kept:.0f}, call {peak:.1f} (eager {eager_peak:.1f})")


def pictures(count: int) -> Tensor:
    smooth: Tensor = F.interpolate(torch.randn(count, 3, 14, 14), size=224, mode="bicubic")
    return smooth


def minilm(options: Options) -> None:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    batches = [SENTENCES[:3], SENTENCES[3:], [" ".join(SENTENCES * 4), *SENTENCES]]
    inputs = [tokenizer(batch, padding=True, return_tensors="pt") for batch in batches]
    model = transformers.AutoModel.from_pretrained(name).eval()
    check(model, lambda model, tokens: model(**tokens).last_hidden_state, inputs, options)


def distilgpt2(options: Options) -> None:
    name = "distilbert/distilgpt2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    text = tokenizer(" ".join(SENTENCES * 2), return_tensors="pt").input_ids
    check(model, lambda model, ids: model(ids).logits, [text], options)

    torch.compiler.reset()
    ours = copy.copy(model)
    ours.forward = compiled(model.forward, options)
    settings = {"max_new_tokens": 24, "do_sample": False, "pad_token_id": tokenizer.eos_token_id}
    counts = []
    # frit interprets a region once for each compile of it.
    interpret = Region.interpret
    with mock.patch.object(Region, "interpret", autospec=True, side_effect=interpret) as traces:
        for sentence in SENTENCES:
            prompt = tokenizer(sentence, return_tensors="pt")
            tokens = ours.generate(**prompt, **settings)
            assert torch.equal(tokens, model.generate(**prompt, **settings)), "tokens differ"
            counts.append(traces.call_count)
    print(f"  greedy generation gives eager's tokens; compiles after each prompt: {counts}")
    assert 0 < counts[1] == counts[-1], "compiles must stop once both lengths are symbolic"


def resnet18(options: Options) -> None:
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    check(model, lambda model, images: model(images), [pictures(2)], options)


def vit(options: Options) -> None:
    name = "google/vit-base-patch16-224"
    model = transformers.AutoModelForImageClassification.from_pretrained(name).eval()
    check(model, lambda model, images: model(images).logits, [pictures(1)], options)


def attention(options: Options) -> None:
    def written_out(x: Tensor) -> Tensor:
        return (x @ x.transpose(-1, -2) / 8).softmax(-1) @ x

    ours = torch.compile(written_out, backend="frit", dynamic=True, options=options)
    peaks = []
    for length in (1024, 2048, 4096):
        x = torch.randn(4, length, 64) / 2
        largest_error(ours(x), written_out(x))
        peaks.append(peak_of(lambda x=x: ours(x)))  # type: ignore[misc]
        eager_peak = peak_of(lambda x=x: written_out(x))  # type: ignore[misc]
        print(f"  MB for {length} tokens: call {peaks[-1]:.1f} (eager {eager_peak:.1f})")
    assert peaks[-1] <= 4 * peaks[0] + NOISE_MEGABYTES, "memory must grow linearly"


def main() -> int:
    checks = {each.__name__: each for each in (minilm, distilgpt2, resnet18, vit, attention)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=checks, default=list(checks))
    parser.add_argument("--freeze", action=argparse.BooleanOptionalAction, default=True)
    arguments = parser.parse_args()

    # Large blocks then go back to the system when they are freed, and so do not add up.
    mmap_threshold = -3
    LIBC.mallopt(mmap_threshold, 64 << 10)
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    for name in arguments.only:
        print(name, flush=True)
        torch.compiler.reset()
        checks[name]({"fallback": False, "freeze": arguments.freeze})
    return 0


if __name__ == "__main__":
    sys.exit(main())
