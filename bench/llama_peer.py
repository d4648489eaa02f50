"""SmolLM2-135M-Instruct in llama.cpp, for the races of generation.

It gets the weights in its nearest format, and with integer weights it also quantises its
activations. It needs gguf and llama-cpp-python, which pip builds for this processor in 5 minutes.
(conda-forge's llama.cpp has no AVX, and is no fair peer.)
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

NAME, PROMPT_TOKENS, NEW_TOKENS = "HuggingFaceTB/SmolLM2-135M-Instruct", 128, 32
GGUF_TYPES = {"f32": "ALL_F32", "bf16": "MOSTLY_BF16", "int8": "MOSTLY_Q8_0", "int4": "MOSTLY_Q4_0"}


def write_unquantized(path: str) -> None:
    """The file serves only for timing, because the rotary pairs are not permuted."""
    import gguf
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("no_vocab")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in model.named_parameters():
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), tensor.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class LlamaCpp:
    def __init__(self, weights: str, folder: Path, threads: int) -> None:
        """The model's file is kept in the folder."""
        import llama_cpp as cpp

        self.cpp = cpp
        cpp.llama_backend_init()
        cpp._logger.set_verbose(False)
        if not (path := folder / f"smollm2-{weights}.gguf").exists():
            how = cpp.llama_model_quantize_default_params()
            how.ftype = getattr(cpp, f"LLAMA_FTYPE_{GGUF_TYPES[weights]}")
            with tempfile.NamedTemporaryFile() as whole:
                write_unquantized(whole.name)
                if cpp.llama_model_quantize(os.fsencode(whole.name), bytes(path), how) != 0:
                    raise RuntimeError(f"llama.cpp could not write {path}")
        settings = cpp.llama_context_default_params()
        settings.n_ctx, settings.n_threads, settings.n_threads_batch = 256, threads, threads
        model = cpp.llama_model_load_from_file(bytes(path), cpp.llama_model_default_params())
        self.context = cpp.llama_init_from_model(model, settings)

    def seconds_for(self, tokens: list[int]) -> float:
        cpp = self.cpp
        array, start = (cpp.llama_token * len(tokens))(*tokens), time.perf_counter()
        if cpp.llama_decode(self.context, cpp.llama_batch_get_one(array, len(tokens))) != 0:
            raise RuntimeError("llama.cpp could not decode")
        cpp.llama_synchronize(self.context)
        return time.perf_counter() - start

    def rates(self, prompt: list[int]) -> tuple[float, float]:
        """Tokens a second for the prompt, and for the median step after it."""
        self.cpp.llama_memory_clear(self.cpp.llama_get_memory(self.context), True)
        first = len(prompt) / self.seconds_for(prompt)
        steps = [self.seconds_for([token]) for token in prompt[: NEW_TOKENS - 1]]
        return first, 1 / statistics.median(steps)
