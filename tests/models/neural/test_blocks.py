import pytest
import torch

from nextact.models.neural.blocks import Attention, Decoder, Encoder, Positions
from nextact.models.neural.diffusion import denoised, noised


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def changed(x, step):
    other = x.clone()
    other[:, step] = torch.randn(x.shape[2])
    return other


def test_attention_agrees_with_torchs_own():
    ours, theirs = Attention(8, 2), torch.nn.MultiheadAttention(8, 2, batch_first=True)
    theirs.in_proj_weight.data = torch.cat([ours.query.weight, ours.key_value.weight])
    theirs.in_proj_bias.data = torch.cat([ours.query.bias, ours.key_value.bias])
    theirs.out_proj.load_state_dict(ours.out.state_dict())
    x, memory, visible = torch.randn(2, 3, 8), torch.randn(2, 5, 8), torch.ones(3, 5).tril().bool()
    expected = theirs(x, memory, memory, attn_mask=~visible)[0]
    torch.testing.assert_close(ours(x, memory, visible), expected)


@pytest.mark.parametrize("post_norm", [False, True])
@pytest.mark.parametrize("causal", [False, True])
def test_only_a_causal_encoder_is_blind_to_later_steps(causal, post_norm):
    encoder, x = Encoder(8, 2, 2, causal=causal, post_norm=post_norm), torch.randn(1, 5, 8)
    moved = (encoder(x) - encoder(changed(x, 3))).abs().amax(2)[0] > 1e-6
    assert moved.tolist() == [not causal] * 3 + [True] * 2


def test_padding_is_never_read_even_if_there_is_nothing_else():
    decoder, queries, memory = Decoder(8, 2, 2), torch.randn(3, 8), torch.randn(2, 4, 8)
    real = torch.tensor([[True, True, False, False], [False] * 4])
    out = decoder(queries, memory, real)
    assert out.isfinite().all()
    assert out.equal(decoder(queries, changed(memory, 2), real))
    assert not out.equal(decoder(queries, changed(memory, 1), real))


@pytest.mark.parametrize("length", [None, 6])
def test_positions_tell_steps_apart(length):
    assert len(Positions(7, length)(torch.zeros(1, 5, 7))[0].unique(dim=0)) == 5


def test_diffusion_keeps_unit_variance_and_an_exact_denoiser_recovers_the_modes():
    noisy, _ = noised(torch.randn(4000, 2))
    assert noisy.var().item() == pytest.approx(1, abs=0.05)

    def exact(values, levels):  # the mean of a value that is 1 with odds of 3 to 1, else -1
        angles = levels * torch.pi / 2
        return (angles.cos() * values / angles.sin() ** 2 + torch.tensor(3.0).log() / 2).tanh()

    drawn = denoised(exact, torch.randn(4000), 50)
    assert (drawn.abs() > 0.99).float().mean() > 0.99
    assert (drawn > 0).float().mean().item() == pytest.approx(0.75, abs=0.03)
