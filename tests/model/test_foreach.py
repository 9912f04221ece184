import pytest
import torch
from torch.testing import assert_close

from model.learning import foreach


@pytest.mark.parametrize("name", ["zero_", "mul_", "sub_", "copy_"])
def test_the_loop_does_what_pytorchs_private_function_does(name, monkeypatch):
    def result():
        tensors, others = [torch.arange(3.0), torch.ones(2, 2)], [torch.full((3,), 5.0), torch.eye(2)]
        getattr(foreach, name)(tensors, *{"zero_": [], "mul_": [torch.tensor(3.0)]}.get(name, [others]))
        return tensors

    fused = result()
    monkeypatch.delattr(torch, f"_foreach_{name}")
    assert_close(result(), fused)
    assert not torch.equal(fused[0], torch.arange(3.0))
