"""`frit.export_decoder`: a transformers model as a step that writes into the caller's KV cache."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.export import Dim
from torch.utils import _pytree as pytree
from transformers import cache_utils

from frit import ArgumentError, UnsupportedError
from frit._creation import Path
from frit.backend.export.capture import Example
from frit.backend.export.exporting import save

# The sizes of the examples. They differ, so that PyTorch takes no two for the same.
BATCH, NEW, PAST, SOURCE, CAPACITY = 2, 3, 4, 5, 11

# For each layer, its "keys" and "values", as [batch, heads, positions, width].
Layers = Sequence[Mapping[str, Tensor]]


class BufferLayer(cache_utils.DynamicLayer):  # type: ignore[misc]
    """Uses the first positions of the caller's tensors. It keeps every position, so a sliding
    window is left to the mask."""

    def __init__(self, buffers: Mapping[str, Tensor], length: Any) -> None:
        super().__init__()
        self.buffers, self.length, self.is_initialized = buffers, length, True
        self.keys, self.values = buffers["keys"], buffers["values"]

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        start, self.length = self.length, self.length + keys.shape[2]
        # A slice from a symbolic start would make PyTorch guard against one token and a full cache.
        positions = torch.arange(keys.shape[2], device=keys.device) + start
        for name, new in (("keys", keys), ("values", values)):
            self.buffers[name].index_copy_(2, positions, new)
            # Ops would guard on whether the view is contiguous. Compiling removes the copy.
            setattr(self, name, self.buffers[name].narrow(2, 0, self.length).clone())
        return self.keys, self.values

    def get_seq_length(self) -> Any:
        return self.length


def cache_of(layers: Layers, length: Any) -> Any:
    return transformers.Cache(layers=[BufferLayer(each, length) for each in layers])


def layers_of(cache: Any) -> list[dict[str, Tensor]]:
    for layer in cache.layers:
        if type(layer).__name__ not in ("DynamicLayer", "DynamicSlidingWindowLayer"):
            raise UnsupportedError(
                f"export_decoder: the model's cache has a {type(layer).__name__}, which holds "
                "something other than keys and values"
            )
    return [{"keys": layer.keys, "values": layer.values} for layer in cache.layers]


class Wrapper(nn.Module):  # type: ignore[misc]
    weights_prefix = "model."

    def __init__(self, model: Any, all_logits: bool = True) -> None:
        super().__init__()
        self.model, self.all_logits = model, all_logits
        self.parameter_names = inspect.signature(model.forward).parameters.keys()

    def call_model(self, cache: Any, **inputs: Any) -> Any:
        name = "cache" if "cache" in self.parameter_names else "past_key_values"
        return self.model(**inputs, **{name: cache}, use_cache=True, return_dict=True)

    def step(self, cache: Any, **inputs: Any) -> dict[str, Tensor]:
        if not self.all_logits and "logits_to_keep" in self.parameter_names:
            inputs["logits_to_keep"] = 1
        logits = self.call_model(cache, **inputs).logits
        return {"logits": logits if self.all_logits else logits[:, -1]}


def check_room(input_ids: Tensor, past: Any, cache: Layers) -> None:
    torch._check(past >= 0)
    torch._check(past + input_ids.shape[1] <= cache[0]["keys"].shape[2])


class Decoder(Wrapper):
    def forward(
        self, input_ids: Tensor, past: Any, cache: Layers, attention_mask: Tensor | None = None
    ) -> dict[str, Tensor]:
        check_room(input_ids, past, cache)
        inputs = {"input_ids": input_ids}
        if attention_mask is not None:
            torch._check(attention_mask.shape[1] >= past + input_ids.shape[1])
            inputs["attention_mask"] = mask = attention_mask.narrow(1, 0, past + input_ids.shape[1])
            if "position_ids" in self.parameter_names:
                positions = (mask.cumsum(1) - 1).clamp(min=0)
                new = torch.arange(input_ids.shape[1], device=mask.device) + past
                inputs["position_ids"] = positions.index_select(1, new)
        return self.step(cache_of(cache, past), **inputs)


class ConditionalDecoder(Wrapper):
    def forward(
        self,
        input_ids: Tensor,
        past: Any,
        cache: Layers,
        source: Layers,
        source_mask: Tensor | None = None,
    ) -> dict[str, Tensor]:
        check_room(input_ids, past, cache)
        batch, _, length, _ = source[0]["keys"].shape
        both = transformers.EncoderDecoderCache(cache_of(cache, past), cache_of(source, length))
        # The decoder reads only the sizes of these, since it has their keys and values.
        states = source[0]["keys"].new_zeros(batch, length, self.model.config.hidden_size)
        return self.step(
            both, decoder_input_ids=input_ids, encoder_outputs=(states,), attention_mask=source_mask
        )


class Encoder(Wrapper):
    """Gives the keys and values that the decoder attends to. The decoder's other work is dead."""

    def forward(self, input: Tensor, source_mask: Tensor | None = None) -> dict[str, Any]:
        return {"source": layers_of(self.filled_cache(input, source_mask).cross_attention_cache)}

    def filled_cache(self, input: Tensor, mask: Tensor | None) -> Any:
        caches = (transformers.DynamicCache(config=self.model.config) for _ in range(2))
        both = transformers.EncoderDecoderCache(*caches)
        start = torch.zeros(input.shape[0], 1, dtype=torch.int64, device=input.device)
        inputs = {self.model.main_input_name: input, "attention_mask": mask}
        self.call_model(both, **inputs, decoder_input_ids=start)
        return both


class Examples:
    """Makes inputs, and notes their dynamic sizes."""

    def __init__(self, device: torch.device, batches: bool) -> None:
        self.device, self.batches = device, batches
        self.dynamic: dict[Tensor, dict[int, Any]] = {}

    def tensor(self, *sizes: int | tuple[int, Any], dtype: torch.dtype = torch.int64) -> Tensor:
        """The sizes follow that of the batch. A dynamic one comes with its `Dim`."""
        every = [(BATCH, Dim.DYNAMIC) if self.batches else 1, *sizes]
        lengths = [size if isinstance(size, int) else size[0] for size in every]
        tensor = torch.ones(lengths, dtype=dtype, device=self.device)
        self.dynamic[tensor] = {at: size[1] for at, size in enumerate(every) if type(size) is tuple}
        return tensor

    def layers(self, like: Layers, length: int) -> Any:
        def remake(x: Tensor) -> Tensor:
            return self.tensor(x.shape[1], (length, Dim.DYNAMIC), x.shape[3], dtype=x.dtype)

        return pytree.tree_map(remake, like)

    def step(self, like: Layers) -> tuple[Any, ...]:
        return self.tensor((NEW, Dim.DYNAMIC)), PAST, self.layers(like, CAPACITY)

    def call(self, module: nn.Module, *args: Any) -> Example:
        shapes = pytree.tree_map(lambda leaf: self.dynamic.get(leaf, Dim.DYNAMIC), args)
        return Example(module, args, {}, shapes)

    def mask(self, length: int) -> tuple[Tensor, ...]:
        return (self.tensor((length, Dim.DYNAMIC)),) if self.batches else ()


@torch.no_grad()  # type: ignore[untyped-decorator]
def export_decoder(
    model: Any,
    path: Path,
    encoder_path: Path | None,
    batches: bool,
    all_logits: bool,
    sources: bool,
) -> None:
    if not isinstance(model, transformers.PreTrainedModel) or not model.can_generate():
        raise ArgumentError(
            f"export_decoder: expected a transformers model that generates, got a "
            f"{type(model).__name__}"
        )
    if model.training:
        raise ArgumentError("export_decoder: the model is in training mode; call its eval()")
    if model.config.is_encoder_decoder != (encoder_path is not None):
        raise ArgumentError(
            "export_decoder: give encoder_path for an encoder-decoder, and no other"
        )
    examples = Examples(model.device, batches)
    if encoder_path is None:
        decoder = Decoder(model, all_logits)
        cache = transformers.DynamicCache(config=model.config)
        decoder.step(cache, input_ids=examples.tensor(1))
        args = (*examples.step(layers_of(cache)), *examples.mask(CAPACITY + 1))
    else:
        encoder, decoder = Encoder(model), ConditionalDecoder(model, all_logits)
        input = encoder_input(model, examples)
        both = encoder.filled_cache(input, None)
        mask = examples.mask(SOURCE) if input.dim() == 2 else ()
        save(examples.call(encoder, input, *mask), None, encoder_path, sources)
        source = examples.layers(layers_of(both.cross_attention_cache), SOURCE)
        args = (*examples.step(layers_of(both.self_attention_cache)), source, *mask)
    save(examples.call(decoder, *args), None, path, sources)


def encoder_input(model: Any, examples: Examples) -> Tensor:
    if model.main_input_name == "input_ids":
        return examples.tensor((SOURCE, Dim.DYNAMIC))
    config = model.config
    if config.model_type == "whisper":  # It halves a spectrogram of a fixed length.
        sizes = config.num_mel_bins, 2 * config.max_source_positions
        return examples.tensor(*sizes, dtype=model.dtype)
    raise UnsupportedError(f"export_decoder: frit cannot make up {model.main_input_name}")
