import pytest
import torch
from mmengine.logging import HistoryBuffer

from mmtline.checkpoints.inert_unpickler import read_torch_file_data


@pytest.mark.parametrize("is_zip", [True, False])
def test_tensors_equal_those_saved_and_foreign_objects_are_empty(tmp_path, is_zip):
    matrix = torch.randn(4, 6)
    tensors = torch.nn.BatchNorm1d(3).state_dict()
    tensors.update(view=matrix.T[1:, ::2], base=matrix, half=matrix.bfloat16(), empty=torch.zeros(0, 0))
    tensors.update(parameter=torch.nn.Parameter(matrix + 1), mask=matrix > 0)
    saved = dict(state_dict=tensors, history=HistoryBuffer([1.0], [1]), epoch=3)
    torch.save(saved, tmp_path / "a.pth", _use_new_zipfile_serialization=is_zip)
    content = read_torch_file_data(tmp_path / "a.pth")
    torch.testing.assert_close(content["state_dict"], tensors, rtol=0, atol=0)
    assert (content["history"], content["epoch"]) == ({}, 3)
