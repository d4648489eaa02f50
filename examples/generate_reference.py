"""Exports SmolLM2-135M-Instruct, runs generate.cpp on it, and checks it against transformers.

The program runs twice: with the model compiled at its start, and with it built ahead of time.
In f32 its tokens must be the greedy ones. Narrower weights bring some logits close enough
for rounding to decide, so there each token must be within rounding of the likeliest.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch
import transformers

import frit

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
WEIGHTS = ("f32", "bf16", "int8", "int4")
# How far below the likeliest token's logit a chosen one may be. In bf16, that is two steps at 32.
SLACK = {"bf16": 0.5, "int8": 1e-3, "int4": 1e-3}
COMMAND = Path(frit.__file__).parent / "bin" / "frit"


def load(weights: str) -> Any:
    dtype = torch.bfloat16 if weights == "bf16" else torch.float32
    model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=dtype).eval()
    if weights.startswith("int"):
        from torchao import quantization as q

        eight = q.IntxWeightOnlyConfig(torch.int8, q.PerAxis(0))
        four = q.IntxWeightOnlyConfig(torch.int4, q.PerGroup(32))
        # The output layer is also the embedding, and suffers most from four bits.
        q.quantize_(model.model, eight if weights == "int8" else four)
        q.quantize_(model.lm_head, eight)
        model.model.embed_tokens.weight = model.lm_head.weight
    return model


def build(path: Path) -> list[Path]:
    """Links generate.cpp with the model, and returns that program and its weights."""
    folder, source = path.resolve().with_suffix(""), Path(__file__).parent / "generation"
    commands: list[list[str | Path]] = [
        [COMMAND, "build", path, "-o", folder, "--name", "decoder", "--no-freeze"],
        ["cmake", "-S", source, "-B", folder / "build", f"-DMODEL={folder}"],
        ["cmake", "--build", folder / "build"],
    ]
    for command in commands:
        print(*command, flush=True)
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return [folder / "build" / "generate", folder / "decoder.weights"]


def shortfall(model: Any, prompt: list[int], tokens: list[int]) -> float:
    """The most by which the model prefers another token to one of these, given those before it."""
    logits = model(torch.tensor([prompt + tokens[:-1]])).logits[0, len(prompt) - 1 :].float()
    return float((logits.amax(1) - logits[range(len(tokens)), tokens]).max())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="generate.cpp, built")
    parser.add_argument("folder", type=Path, help="receives the exported model")
    parser.add_argument("--weights", choices=WEIGHTS, default="f32")
    parser.add_argument("--prompt", default="Explain in two sentences why the sky is blue.")
    parser.add_argument("--count", type=int, default=64, help="the most tokens to generate")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()

    model, tokenizer = load(options.weights), transformers.AutoTokenizer.from_pretrained(NAME)
    options.folder.mkdir(parents=True, exist_ok=True)
    frit.export_decoder(model, path := options.folder / f"smollm2-{options.weights}.frit")
    chat = [{"role": "user", "content": options.prompt}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]

    def check(program: str | Path, file: Path) -> bool:
        arguments = [program, file, options.count, "--stop", tokenizer.eos_token_id, *prompt]
        print(*arguments, flush=True)
        tokens = list(map(int, subprocess.check_output(list(map(str, arguments))).split()))
        print(tokenizer.decode(tokens))
        if options.weights == "f32":
            greedy = model.generate(
                torch.tensor([prompt]), do_sample=False, max_new_tokens=options.count
            )
            agrees = tokens == greedy[0, len(prompt) :].tolist()
        else:
            agrees = shortfall(model, prompt, tokens) <= SLACK[options.weights]
        print(f"The {len(tokens)} tokens {'agree' if agrees else 'DISAGREE'} with transformers.")
        return bool(agrees)

    return int(not check(options.program, path) & check(*build(path)))


if __name__ == "__main__":
    sys.exit(main())
