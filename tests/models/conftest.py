"""Real Hugging Face models of a few thousand random weights, saved as a user's would be."""

import pytest


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """`tiny("llama")` is the folder of a small model of that kind."""
    import torch
    import transformers as hf
    from tokenizers import ByteLevelBPETokenizer

    from nextact.datasets import simulate

    pieces = ByteLevelBPETokenizer()
    text = " " + " ".join(simulate(10).vocabulary) + " What people did step by Done Goal Next done"
    pieces.train_from_iterator([text], 400, 1, show_progress=False, special_tokens=["<s>"])
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, bos_token="<s>")
    words = {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 0}
    layers = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    wide = {**words, **layers, "intermediate_size": 32, "initializer_range": 0.2}
    kinds = {
        "llama": lambda: hf.LlamaForCausalLM(hf.LlamaConfig(**wide)),
        "gpt2": lambda: hf.GPT2LMHeadModel(
            hf.GPT2Config(**words, **layers | {"num_hidden_layers": 2}, initializer_range=0.2)
        ),
        "bloom": lambda: hf.BloomForCausalLM(hf.BloomConfig(**words, **layers)),
        "t5": lambda: hf.T5ForConditionalGeneration(
            hf.T5Config(**words, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2)
        ),
        "bert": lambda: hf.BertModel(hf.BertConfig(**wide)),
    }
    root = tmp_path_factory.mktemp("pretrained")

    def folder(kind):
        if not (root / kind).exists():
            with torch.random.fork_rng():
                torch.manual_seed(0)
                network = kinds[kind]()
            network.config.decoder_start_token_id = 0
            network.save_pretrained(root / kind)
            tokenizer.save_pretrained(root / kind)
        return root / kind

    return folder
