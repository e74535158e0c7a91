"""Training a small model on the proposals that recurrence has chosen."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import find_objects

from napari_cooc.core.geometry import compute_depths
from napari_cooc.features.filter_bank import compute_filter_responses
from napari_cooc.models.examples import Example
from napari_cooc.models.student import standardize_image


@dataclass(frozen=True)
class TrainingParameters:
    step_count: int = 400
    batch_size: int = 4
    crop_side: int = 56
    object_crop_fraction: float = 0.75
    """Of the crops, that are placed on an object. The others lie anywhere."""
    contact_crop_fraction: float = 0.3
    """Of those, that are placed where two objects touch."""
    contact_weight: float = 8.0
    """Of the loss of the distance map there."""
    distance_weight: float = 2.5
    """Of that loss within objects."""
    max_log_zoom: float = 0.25
    max_log_gain: float = 0.3
    max_offset: float = 0.3
    """Of the standardized image, which spans -2 to 2."""
    pixel_count: int = 24_000
    """That the perceptron learns from."""
    hidden_sizes: tuple[int, ...] = (32, 16)
    epoch_count: int = 20


PARAMETERS = TrainingParameters()


def compute_targets(labels: np.ndarray) -> np.ndarray:
    """Return (h, w, 2): the foreground, and each pixel's depth as a fraction of the greatest in its instance."""
    depths = np.zeros(labels.shape, np.float32)
    for label, window in enumerate(find_objects(labels), 1):
        if window is not None:
            padded = tuple(slice(max(axis.start - 1, 0), axis.stop + 1) for axis in window)
            is_inside = labels[padded] == label
            depth = compute_depths(is_inside)
            depths[padded][is_inside] = (depth[is_inside] - 0.5) / (depth.max() - 0.5)
    return np.dstack([labels > 0, depths])


def train_network(
    examples: Sequence[Example], steps: Iterable[int], rng: np.random.Generator, torch_device: str
) -> tuple[np.ndarray, ...]:
    """Return the parameters of a U-Net. `steps` counts to `PARAMETERS.step_count`."""
    from napari_cooc.networks.unet import initialize_parameters, train_unet

    images = [standardize_image(example.image) for example in examples]
    contacts = [_find_contacts(example.labels) for example in examples]
    targets = [
        np.dstack([compute_targets(e.labels), _compute_weights(e, c)]) for e, c in zip(examples, contacts, strict=True)
    ]
    object_points = _list_points([example.labels > 0 for example in examples])
    contact_points = _list_points(contacts)

    def make_crop() -> tuple[np.ndarray, np.ndarray]:
        points = (
            contact_points if len(contact_points) and rng.random() < PARAMETERS.contact_crop_fraction else object_points
        )
        if len(points) and rng.random() < PARAMETERS.object_crop_fraction:
            index, *center = points[rng.integers(len(points))]
        else:
            index = rng.integers(len(examples))
            center = rng.integers(images[index].shape[:2]).tolist()
        transform = _draw_transform(np.array(center), rng)
        image, target = (_warp_planes(array[index], transform) for array in (images, targets))
        gain, offset = np.exp(rng.uniform(-1, 1) * PARAMETERS.max_log_gain), rng.uniform(-1, 1) * PARAMETERS.max_offset
        return (image - image.mean()) * gain + image.mean() + offset, target

    def make_batch() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        crops = (make_crop() for _ in range(PARAMETERS.batch_size))
        inputs, outputs = (np.array(arrays, np.float32) for arrays in zip(*crops, strict=True))
        return inputs, outputs[..., :2].clip(0, 1), outputs[..., 2:]

    fractions = ((step + 0.5) / PARAMETERS.step_count for step in steps)
    return tuple(train_unet(initialize_parameters(images[0].shape[2], rng), make_batch, fractions, torch_device))


def train_perceptron(examples: Sequence[Example], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return the weight and the bias of each layer of a perceptron on filter responses."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor

    feature_rows, target_rows = [], []
    for example in examples:
        is_near_object = cv2.dilate((example.labels > 0).view(np.uint8), np.ones((7, 7), np.uint8))
        weights = (example.is_known * (1 + 3 * is_near_object) + 1e-9).ravel()
        pixels = rng.choice(len(weights), PARAMETERS.pixel_count // len(examples), p=weights / weights.sum())
        feature_rows.append(
            compute_filter_responses(standardize_image(example.image)).reshape(len(weights), -1)[pixels]
        )
        target_rows.append(compute_targets(example.labels).reshape(-1, 2)[pixels])
    features = np.concatenate(feature_rows)
    means, deviations = features.mean(axis=0), features.std(axis=0) + 0.02
    regressor = MLPRegressor(
        hidden_layer_sizes=PARAMETERS.hidden_sizes,
        batch_size=256,
        learning_rate_init=0.004,
        max_iter=PARAMETERS.epoch_count,
        random_state=int(rng.integers(2**31)),
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        regressor.fit((features - means) / deviations, np.concatenate(target_rows))
    matrices, biases = regressor.coefs_, regressor.intercepts_
    biases[0] -= means / deviations @ matrices[0]
    matrices[0] /= deviations[:, None]
    return tuple(array.astype(np.float32) for layer in zip(matrices, biases, strict=True) for array in layer)


def _find_contacts(labels: np.ndarray) -> np.ndarray:
    """Return the pixels that are near two instances."""
    kernel, values = np.ones((5, 5), np.uint8), labels.astype(np.float32)
    return cv2.dilate(values, kernel) > cv2.erode(np.where(labels > 0, values, np.float32(np.inf)), kernel)


def _compute_weights(example: Example, is_contact: np.ndarray) -> np.ndarray:
    """Return the (h, w, 2) weights of the losses of `compute_targets`."""
    distance_weights = np.where(is_contact, PARAMETERS.contact_weight, 1) * np.where(
        example.labels > 0, PARAMETERS.distance_weight, 1
    )
    return np.dstack([example.is_known, example.is_known * distance_weights])


def _list_points(masks: Sequence[np.ndarray]) -> np.ndarray:
    """Return the index, the row and the column of each pixel in `masks`."""
    return np.vstack([np.insert(np.argwhere(mask), 0, index, axis=1) for index, mask in enumerate(masks)])


def _draw_transform(center: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a random rotation, reflection and zoom from a crop to an image, with `center` somewhere in the crop."""
    angle, zoom = rng.uniform(0, 2 * np.pi), np.exp(rng.uniform(-1, 1) * PARAMETERS.max_log_zoom)
    matrix = (
        zoom * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * (rng.choice((-1, 1)), 1)
    )
    return np.column_stack([matrix, center[::-1] - matrix @ (rng.uniform(0.1, 0.9, 2) * PARAMETERS.crop_side)])


def _warp_planes(planes: np.ndarray, transform: np.ndarray) -> np.ndarray:
    size, flags = (PARAMETERS.crop_side,) * 2, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.atleast_3d(cv2.warpAffine(planes, transform, size, flags=flags, borderMode=cv2.BORDER_REFLECT))
