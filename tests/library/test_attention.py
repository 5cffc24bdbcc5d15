import pytest
import torch

from tests.library.rig import Checked

FORWARD = "_scaled_dot_product_flash_attention_for_cpu"
BACKWARD = f"{FORWARD}_backward"
attend = getattr(torch.ops.aten, FORWARD)
attend_backward = getattr(torch.ops.aten, BACKWARD)


def operands(dtype, queries, keys, size, heads=2, group=1, batch=1):
    """As a model has them: heads side by side, and the keys and values in a longer cache."""
    torch.manual_seed(0)
    query = torch.randn(batch, queries, heads, size).to(dtype).transpose(1, 2)
    key, value = torch.randn(2, batch, heads // group, keys + 3, size).to(dtype)[..., :keys, :]
    return query, key, value


def both_ways(query, key, value, causal=False, config="a100", **options):
    with Checked(FORWARD, BACKWARD, config=config) as checked:
        out, log_sums = attend(query, key, value, 0.0, causal, **options)
        attend_backward(torch.randn_like(out), query, key, value, out, log_sums, 0.0, causal, **options)
    return checked


@pytest.mark.parametrize(
    ("config", "dtype", "size", "causal"),
    [
        ("a100", torch.float16, 64, True),
        ("h100", torch.bfloat16, 128, False),
        ("a100", torch.float32, 32, True),
        ("rtx3080", torch.float16, 136, False),
        ("v100", torch.float16, 24, False),
        pytest.param("v100", torch.float32, 16, True, marks=pytest.mark.thorough),
        pytest.param("v100", torch.bfloat16, 16, False, marks=pytest.mark.thorough),
    ],
)
def test_attention_and_its_gradients_are_torchs(config, dtype, size, causal):
    both_ways(*operands(dtype, 150, 170, size), causal, config)
