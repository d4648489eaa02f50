"""Fetches all-MiniLM-L6-v2, and saves token ids with the embeddings that transformers gives them.

The folder receives model.safetensors, a link to the published weights, and batches.safetensors.
"""

import argparse
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file
from transformers import AutoModel, AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "The ferry leaves at dawn, whatever the weather.",
    "Yes.",
    "She repaired the old radio with parts from a broken television.",
    "How long should I boil an egg?",
    "Interest rates rose by 0.25 points in March, the third increase in twelve months.",
    "A compiler that fuses loops reads each tensor from memory only once.",
    "Der Zug nach Zürich fährt um zwölf Uhr.",
    "Nobody had told the goats that the vegetable garden was out of bounds, and by noon they had "
    "eaten the beans, the lettuces and most of a straw hat.",
    "It is raining again.",
]
BATCHES = [
    SENTENCES[:3],
    SENTENCES[3:4],
    SENTENCES,
    [""],
    [SENTENCES[0], SENTENCES[0]],
    [" ".join(SENTENCES), SENTENCES[1]],
    [" ".join(SENTENCES * 5)],
]


def pool(states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    counted = mask.unsqueeze(-1).float()
    return torch.nn.functional.normalize((states * counted).sum(1) / counted.sum(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    weights = folder / "model.safetensors"
    weights.unlink(missing_ok=True)
    weights.symlink_to(hf_hub_download(MODEL, weights.name))

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModel.from_pretrained(MODEL).eval()
    tensors = {}
    for number, sentences in enumerate(BATCHES):
        tokens = tokenizer(
            sentences, padding=True, truncation=True, max_length=512, return_tensors="pt"
        )
        with torch.no_grad():
            states = model(**tokens).last_hidden_state
        tensors[f"{number}.ids"] = tokens["input_ids"]
        tensors[f"{number}.mask"] = tokens["attention_mask"]
        tensors[f"{number}.embeddings"] = pool(states, tokens["attention_mask"])
    save_file(tensors, folder / "batches.safetensors")


if __name__ == "__main__":
    main()
