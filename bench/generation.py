"""Tokens a second from SmolLM2-135M-Instruct, in an unmodified transformers `generate`.

    generation.py --weights bf16               # eager, Inductor and frit, with default options
    generation.py --weights int8 --llama-cpp   # torchao's weight-only int8; llama.cpp too

"prompt" and "step" count the time inside the model; "decoding" adds transformers' own loop.
llama.cpp gets the same weights in its nearest format; with integer weights it also quantises its
activations. It needs gguf and llama-cpp-python, which pip builds for this processor in 5 minutes.
(conda-forge's llama.cpp has no AVX, and is no fair peer.)
"""

import argparse
import statistics
import sys
import tempfile
import time
from typing import Any

import race  # First, as it sets up the environment.
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME, PROMPT_TOKENS, NEW_TOKENS = "HuggingFaceTB/SmolLM2-135M-Instruct", 128, 32
GGUF_TYPES = {"f32": "ALL_F32", "bf16": "MOSTLY_BF16", "int8": "MOSTLY_Q8_0", "int4": "MOSTLY_Q4_0"}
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
    import gguf
    import llama_cpp as cpp

    model = load("f32")
    config, names = (
        model.config,
        gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model.config.num_hidden_layers),
    )
    with tempfile.TemporaryDirectory() as scratch:
        writer = gguf.GGUFWriter(f"{scratch}/whole.gguf", "llama")
        writer.add_context_length(config.max_position_embeddings)
        writer.add_embedding_length(config.hidden_size)
        writer.add_block_count(config.num_hidden_layers)
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count(config.num_attention_heads)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_vocab_size(config.vocab_size)
        writer.add_tokenizer_model("no_vocab")
        for (
            name,
            tensor,
        ) in model.named_parameters():  # For timing only: rotary pairs are not permuted.
            writer.add_tensor(
                names.get_name(name, try_suffixes=(".weight",)), tensor.detach().numpy()
            )
        for write in (
            writer.write_header_to_file,
            writer.write_kv_data_to_file,
            writer.write_tensors_to_file,
            writer.close,
        ):
            write()
        cpp.llama_backend_init()
        cpp._logger.set_verbose(False)
        path, how = f"{scratch}/model.gguf".encode(), cpp.llama_model_quantize_default_params()
        how.ftype = getattr(cpp, f"LLAMA_FTYPE_{GGUF_TYPES[weights]}")
        assert cpp.llama_model_quantize(f"{scratch}/whole.gguf".encode(), path, how) == 0
        settings = cpp.llama_context_default_params()
        settings.n_ctx, settings.n_threads = 256, torch.get_num_threads()
        settings.n_threads_batch = settings.n_threads
        context = cpp.llama_init_from_model(
            cpp.llama_model_load_from_file(path, cpp.llama_model_default_params()), settings
        )

    def decode(tokens: list[int]) -> float:
        array, start = (cpp.llama_token * len(tokens))(*tokens), time.perf_counter()
        assert cpp.llama_decode(context, cpp.llama_batch_get_one(array, len(tokens))) == 0
        cpp.llama_synchronize(context)
        return time.perf_counter() - start

    rates = []
    for _ in range(4):
        cpp.llama_memory_clear(cpp.llama_get_memory(context), True)
        rates.append(
            (
                len(ids) / decode(ids),
                1 / statistics.median(decode([each]) for each in ids[:NEW_TOKENS]),
            )
        )
    return list(map(max, zip(*rates, strict=True)))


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
