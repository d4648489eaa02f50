"""Exports all-MiniLM-L6-v2 and resnet18, and saves inputs with the outputs that PyTorch gives them.

The folder receives NAME.frit and NAME.safetensors, which are what run_exported.cpp takes.
"""

import argparse
import time
from pathlib import Path

import timm
import torch
import torch.nn.functional as F
import transformers
from torch.export import Dim

import frit

SENTENCES = [
    "The ferry leaves at dawn, whatever the weather.",
    "Yes.",
    "She repaired the old radio with parts from a broken television.",
    "Nobody had told the goats that the vegetable garden was out of bounds, and by noon they had "
    "eaten the beans, the lettuces and most of a straw hat.",
]

Case = dict[str, torch.Tensor]


def minilm(path: Path) -> list[Case]:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(name).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    batches = [SENTENCES, SENTENCES[1:2], SENTENCES * 2, [" ".join(SENTENCES * 8)]]
    inputs = [dict(tokenizer(batch, padding=True, return_tensors="pt")) for batch in batches]

    sizes = {0: Dim("batch"), 1: Dim("length", max=512)}
    frit.export(model, inputs[0], path, dynamic_shapes=dict.fromkeys(inputs[0], sizes))
    return [tokens | dict(model(**tokens)) for tokens in inputs]


def resnet18(path: Path) -> list[Case]:
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    inputs = [F.interpolate(torch.randn(count, 3, 14, 14), size=224) for count in (2, 1, 5)]

    frit.export(model, inputs[0], path, dynamic_axes={"x": [0]})
    return [{"x": images, "output0": model(images)} for images in inputs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()

    for export in (minilm, resnet18):
        path = folder / f"{export.__name__}.frit"
        start = time.perf_counter()
        cases = export(path)
        tensors = {
            f"{number}.{name}": tensor
            for number, case in enumerate(cases)
            for name, tensor in case.items()
        }
        frit.save_safetensors(path.with_suffix(".safetensors"), tensors)
        print(f"{path}: {path.stat().st_size / 1e6:.0f} MB, in {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
