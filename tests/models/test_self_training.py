import numpy as np
import pytest

from napari_cooc.core.types import FeatureGrid
from napari_cooc.core.vectors import normalize_l2
from napari_cooc.features.discriminant import compute_decision_scores
from napari_cooc.models.seed_labels import label_common_patches
from napari_cooc.models.self_training import SelfTrainer, SelfTrainingParameters

BACKGROUND, OBJECT, DISTRACTOR = range(3)
WORDS = np.eye(3, 8, dtype=np.float32)
IS_CENTER = np.pad(np.ones((6, 6), bool), 2)


def make_sample(center_words):
    """Return a 10×10 grid of noisy background descriptors for each of `center_words`, with that word in its center."""
    rng, sample = np.random.default_rng(0), []
    for word in center_words:
        descriptors = normalize_l2(WORDS[IS_CENTER * word] + rng.normal(0, 0.03, (10, 10, 8)).astype(np.float32))
        sample.append(FeatureGrid(descriptors, np.zeros((10, 10, 1), np.float32), IS_CENTER + 0.1))
    return sample


def make_trainer(sample, words=WORDS, **parameters):
    return SelfTrainer(sample, words, SelfTrainingParameters(**parameters), np.random.default_rng(0))


def classify_patches(grid, appearance):
    return compute_decision_scores(grid.concatenate_features(), appearance.discriminant).reshape(grid.shape) > 0.5


def test_word_score_is_the_foreground_fraction_of_its_patches():
    trainer = make_trainer(make_sample([OBJECT] * 4))
    appearance = trainer.fit_classifier([IS_CENTER, IS_CENTER, IS_CENTER * 0.5, IS_CENTER * 0.0])
    assert appearance.word_scores[[BACKGROUND, OBJECT]] == pytest.approx([0, 2.5 / 4], abs=1e-4)


def test_subsampled_patches_stay_aligned_with_their_labels():
    sample = make_sample([OBJECT] * 4)
    appearance = make_trainer(sample, max_sample_patches=120).fit_classifier([IS_CENTER] * 4)
    assert appearance.word_scores[[BACKGROUND, OBJECT]] == pytest.approx([0, 1], abs=1e-4)
    np.testing.assert_array_equal(classify_patches(sample[0], appearance), IS_CENTER)


def test_revision_corrects_noisy_seed_labels():
    trainer, seed_labels = make_trainer(make_sample([OBJECT] * 6)), [IS_CENTER] * 5 + [~IS_CENTER]
    assert trainer.fit_classifier(seed_labels).word_scores[:2] == pytest.approx([1 / 6, 5 / 6], abs=1e-4)
    assert trainer.fit_classifier(seed_labels, revision_count=2).word_scores[:2] == pytest.approx([0, 1], abs=1e-4)


def test_each_class_is_refitted_to_its_trial_masks():
    sample, initial_classes = make_sample([OBJECT, DISTRACTOR]), []
    empty = np.zeros_like(IS_CENTER)

    def segment_sample(classes):
        """Swap the two classes, so that the result differs from a fit to the seed labels."""
        initial_classes.extend(classes)
        return [np.array([empty, IS_CENTER]), np.array([IS_CENTER, empty])]

    classes = make_trainer(sample).train_classes([[IS_CENTER, empty], [empty, IS_CENTER]], segment_sample)
    np.testing.assert_allclose([item.word_scores for item in initial_classes], [[0, 1, 0], [0, 0, 1]], atol=1e-4)
    np.testing.assert_allclose([item.word_scores for item in classes], [[0, 0, 1], [0, 1, 0]], atol=1e-4)
    np.testing.assert_array_equal([classify_patches(grid, classes[0]) for grid in sample], [empty, IS_CENTER])


@pytest.mark.parametrize("similarity_bounds", [None, (0.65, 0.85)])
def test_outlier_mask_is_learned_only_without_similarity_bounds(similarity_bounds):
    trainer = make_trainer(make_sample([OBJECT] * 5 + [DISTRACTOR]), similarity_bounds=similarity_bounds)
    (appearance,) = trainer.train_classes([[IS_CENTER] * 6], lambda _: [IS_CENTER[None]] * 6)
    assert appearance.word_scores == pytest.approx([0, 1, float(similarity_bounds is None)], abs=1e-4)
    assert appearance.exemplars.min_similarity == pytest.approx(0.85 if similarity_bounds else -1, abs=0.01)
    if similarity_bounds:
        np.testing.assert_allclose(appearance.exemplars.embeddings, WORDS[[OBJECT] * 5], atol=0.02)


def test_word_count_gives_a_codebook_of_the_cluster_centers():
    words = make_trainer(make_sample([OBJECT] * 4), words=2).words
    np.testing.assert_allclose(words[np.argsort(words.argmax(axis=1))], WORDS[:2], atol=0.02)


def test_seed_labels_exclude_a_salient_region_that_does_not_recur():
    labels = label_common_patches(make_sample([OBJECT] * 5 + [DISTRACTOR]), np.random.default_rng(0))
    np.testing.assert_array_equal(labels[:5], [IS_CENTER.ravel()] * 5)
    assert not labels[5].any()
