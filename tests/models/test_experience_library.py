import pytest
import torch

from mmtline.models.classifiers.experience_library import ExperienceLibraryPostProcessor


def create_unit_vectors(*degrees):
    angles = torch.tensor(degrees).float().deg2rad()
    return torch.stack([angles.cos(), angles.sin()], 1)


def build_library(embeddings, **options):
    library = ExperienceLibraryPostProcessor(**options)
    library.build(embeddings)
    return library


def test_vote_matches_equations_1_to_3():
    torch.manual_seed(0)
    library = build_library(torch.randn(300, 4) + 1, centres=100, sigma=0.5, gamma=0.35)
    embeddings, predicted = torch.randn(200, 4) + 0.5, torch.ones(200, dtype=torch.bool)
    library.calibrate(embeddings, predicted, predicted)
    assert len(library.defect_centres) == 100
    votes = [(torch.cosine_similarity(row[None], library.defect_centres) >= 0.35).sum() for row in embeddings]
    assert library(embeddings, predicted).tolist() == [bool(count < 50) for count in votes]
    assert 20 < library(embeddings, predicted).sum() < 180


@pytest.mark.parametrize(("floor", "expected"), [(1.0, [0, 0, 0, 0, 0, 0, 1]), (0.75, [0, 0, 0, 1, 1, 1, 1])])
def test_veto_respects_recall_floor(floor, expected):
    library = build_library(create_unit_vectors(0), recall_floor=floor)
    embeddings, predicted = create_unit_vectors(1, 2, 3, 40, 41, 50, 80), torch.ones(7, dtype=torch.bool)
    library.calibrate(embeddings, predicted, torch.tensor([1, 1, 1, 0, 0, 1, 0]).bool())
    assert library(embeddings, predicted).tolist() == expected


def test_library_vetoes_nothing_without_validation_defects():
    library, embeddings = build_library(create_unit_vectors(0, 0, 5)), create_unit_vectors(*range(60, 160))
    predicted = torch.ones(100, dtype=torch.bool)
    library.calibrate(embeddings, predicted, ~predicted)
    assert len(library.defect_centres) == 2
    assert not library(embeddings, predicted).any()
