import numpy as np

from mmtline.structures.detections import Detections


def test_arrays_stay_aligned_through_replacement_concatenation_and_sorting():
    detections = Detections(np.arange(12.0).reshape(3, 4), np.array([0.1, 0.9, 0.5]), np.array([0, 1, 2]))
    classified = Detections(*map(np.array, ([[8.0, 9, 10, 11]], [0.5], [2])), states=np.array([3]))
    merged = Detections.concatenate([detections.replace_rows(np.array([2]), classified), detections[:1]])
    result = merged.sort_by_score()
    assert result.labels.tolist() == [1, 2, 0, 0]
    assert result.boxes[:, 0].tolist() == [4, 8, 0, 0]
    assert result.is_classified.tolist() == [False, True, False, False]
    assert not detections.is_classified.any()
