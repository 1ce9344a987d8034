import pytest
import torch

from nextact.errors import InputError
from nextact.models.language import lm
from nextact.models.language.constrained_decoding import Branch
from nextact.models.language.lm import LanguageModel

PROMPT, QUERY, ALLOWED = (0, 40, 41, 42), (43, 44), [5, 6, 7]
ROUNDS = [[(), (1,), (2, 3, 4), (2, 3)], [(1,), (1, 8), (2, 3, 9, 9), (2,)], [(), (2, 3, 4, 4)]]


def expected(model, path):
    """From the library's own forward pass over one whole text."""
    if model.has_encoder:
        ids = torch.tensor([(0, *QUERY, *path)])
        output = model.network(torch.tensor([PROMPT]), decoder_input_ids=ids)
    else:
        output = model.network(torch.tensor([PROMPT + QUERY + path]))
    return output.logits[0, -1, ALLOWED].tolist()


@pytest.mark.parametrize("most_branches", [256, 2])
@pytest.mark.parametrize(
    ("kind", "trees"), [("llama", True), ("gpt2", True), ("bloom", False), ("t5", False)]
)
def test_branches_read_together_answer_as_whole_texts_do(
    tiny, monkeypatch, kind, trees, most_branches
):
    monkeypatch.setattr(lm, "BRANCHES_A_PASS", most_branches)
    model = LanguageModel(tiny(kind), torch.float32)
    assert model.has_tree_attention == trees
    score = model.scorer(PROMPT, QUERY, 4)
    for paths in ROUNDS:
        for path, answer in zip(paths, score([Branch(p, ALLOWED) for p in paths]), strict=True):
            assert answer == pytest.approx(expected(model, path), abs=1e-4)


def test_the_prompt_and_shared_tokens_are_read_once(tiny):
    model = LanguageModel(tiny("llama"), torch.float32)
    read = []
    model.network.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].numel()))
    for _ in range(2):
        model.scorer(PROMPT, QUERY, 3)([Branch((1, 2, 3), ALLOWED), Branch((1, 2, 4), ALLOWED)])
    assert read == [6, 4, 4]


def test_a_text_past_the_context_is_refused(tiny):
    with pytest.raises(InputError, match="reads 1,024 tokens"):
        LanguageModel(tiny("gpt2"), torch.float32).scorer(PROMPT, QUERY, 1_020)


def test_an_encoder_is_not_taken_for_a_generator(tiny):
    with pytest.raises(InputError, match="cannot continue a text"):
        LanguageModel(tiny("bert"), torch.float32)


def test_a_label_that_spells_a_special_token_stays_text(tiny):
    model = LanguageModel(tiny("llama"), torch.float32)
    assert model.tokenizer.bos_token_id not in model.encode("press <s> key")
