"""Tokens a second from SmolLM2-135M-Instruct, in an unmodified transformers `generate`.

    generation.py --weights bf16               # eager, Inductor and frit, with default options
    generation.py --weights int8 --llama-cpp   # torchao's weight-only int8; llama.cpp too

"prompt" and "step" count the time inside the model; "decoding" adds transformers' own loop.
llama_peer.py says how llama.cpp is run.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import race  # First, as it sets up the environment.
import torch
from llama_peer import GGUF_TYPES, NAME, NEW_TOKENS, PROMPT_TOKENS, LlamaCpp
from transformers import AutoModelForCausalLM, AutoTokenizer

TEXT = (
    "The lighthouse keeper wrote down the weather every hour, and read the notes aloud at night. "
)


def load(weights: str) -> Any:
    dtype = torch.bfloat16 if weights == "bf16" else torch.float32
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype=dtype).eval()
    if weights.startswith("int"):
        from torchao import quantization as q

        four = q.IntxWeightOnlyConfig(weight_dtype=torch.int4, granularity=q.PerGroup(32))
        q.quantize_(model, q.Int8WeightOnlyConfig(version=2) if weights == "int8" else four)
    return model


def transformers_rates(
    contender: str, weights: str, ids: torch.Tensor
) -> tuple[list[float], torch.Tensor]:
    """Tokens a second for the prompt, a step and all of decoding; the first call's seconds."""
    model, spans = load(weights), []
    forward = (
        model.forward if contender == "eager" else torch.compile(model.forward, backend=contender)
    )
    model.forward = forward
    model.register_forward_pre_hook(lambda *_: spans.append([time.perf_counter()]))
    model.register_forward_hook(lambda *_: spans[-1].append(time.perf_counter()))
    settings = {"do_sample": False, "max_new_tokens": NEW_TOKENS, "min_new_tokens": NEW_TOKENS}
    began = time.perf_counter()
    logits = model.generate(
        ids, output_logits=True, return_dict_in_generate=True, **settings
    ).logits[0]
    first, rates = time.perf_counter() - began, []
    for _ in range(3):
        spans.clear()
        model.generate(ids, **settings)
        (start, end), *steps = spans
        step = statistics.median(stop - go for go, stop in steps)
        rates.append((ids.numel() / (end - start), 1 / step, len(steps) / (steps[-1][1] - end)))
    return [*map(max, zip(*rates, strict=True)), first], logits


def llama_cpp_rates(weights: str, ids: list[int]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        peer = LlamaCpp(weights, Path(folder), torch.get_num_threads())
    return list(map(max, zip(*(peer.rates(ids) for _ in range(4)), strict=True)))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--weights", choices=GGUF_TYPES, default="f32")
    parser.add_argument(
        "--contenders", default="eager,inductor,frit", help="the last is judged against the rest"
    )
    parser.add_argument("--llama-cpp", action="store_true")
    parser.add_argument(
        "--prompt", type=float, default=0, help="exit 1 below this ratio to the best peer"
    )
    parser.add_argument("--step", type=float, default=0, help="the same for a step")
    options = parser.parse_args()
    race.keep_freed_memory()
    torch._inductor.config.freezing = False
    ids = AutoTokenizer.from_pretrained(NAME)(TEXT * 10, return_tensors="pt").input_ids[
        :, :PROMPT_TOKENS
    ]

    print(f"{'tokens a second':16}{'prompt':>10}{'step':>10}{'decoding':>10}{'first, s':>10}")
    rows, expected = [], None
    if options.llama_cpp:
        rows.append(llama_cpp_rates(options.weights, ids[0].tolist()))
        print(f"{'llama.cpp':16}" + "".join(f"{each:10.1f}" for each in rows[-1]), flush=True)
    for contender in options.contenders.split(","):
        torch.compiler.reset()
        rates, logits = transformers_rates(contender, options.weights, ids)
        expected = logits if expected is None else expected
        off = ((logits - expected).norm() / expected.norm()).item()
        assert off < (1e-4 if options.weights == "f32" else 0.1), (
            f"{contender}'s logits are off by {off:.2g}"
        )
        rows.append(rates)
        print(f"{contender:16}" + "".join(f"{each:10.1f}" for each in rates), flush=True)
    if len(rows) == 1:
        return int(options.prompt > 0 or options.step > 0)  # With no peer, no ratio is met.
    prompt, step = (rows[-1][at] / max(row[at] for row in rows[:-1]) for at in (0, 1))
    print(
        f"{contender} with {options.weights} weights: "
        f"prompt {prompt:.2f}x the best peer, step {step:.2f}x"
    )
    return int(prompt < options.prompt or step < options.step)


if __name__ == "__main__":
    sys.exit(main())
