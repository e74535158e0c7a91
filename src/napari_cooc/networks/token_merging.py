"""Merging of similar adjacent tokens, after Bolya et al. (2023), which reduces the cost of a transformer's layers.

The reduction depends on the image: most tokens of a uniform region merge, and few of a cluttered one.
"""

import numpy as np

from napari_cooc.core.jit import jit


def merge_similar_tokens(
    tokens: np.ndarray, embeddings: np.ndarray, token_indices: np.ndarray, max_cost: float, max_patch_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Merge the tokens of adjacent patches greedily, in ascending order of Ward's cost.

    Parameters
    ----------
    tokens : (N, D) float32
        A token that represents no patch, such as the class token, is never merged.
    embeddings : (N, E) float32
        The unit vectors that the cost is computed on.
    token_indices : (rows, columns) int
        The index of the token that represents each patch.
    max_cost
        The exclusive upper bound on the cost. For two single patches, the cost is 1 minus their cosine similarity.
    max_patch_count
        The maximum number of patches that a merged token represents.

    Returns
    -------
    The (M, D) remaining tokens in their original order, and the updated `token_indices`.
    """
    first_indices = np.append(token_indices[1:], token_indices[:, 1:])
    second_indices = np.append(token_indices[:-1], token_indices[:, :-1])
    pairs = np.column_stack([first_indices, second_indices])[first_indices != second_indices]
    patch_counts = np.bincount(token_indices.ravel()).astype(np.float32)
    pairs = pairs[_compute_pair_costs(embeddings, patch_counts, pairs).argsort(kind="stable")]
    tokens = tokens.copy()
    representatives = _merge_pairs(tokens, embeddings.copy(), patch_counts, pairs, max_cost, max_patch_count)
    remaining_indices, new_indices = np.unique(representatives, return_inverse=True)
    return tokens[remaining_indices], new_indices[token_indices]


@jit
def _compute_ward_cost(embeddings: np.ndarray, patch_counts: np.ndarray, first: int, second: int) -> float:
    """Return the increase in the sum of squared errors if the tokens at indices `first` and `second` merge."""
    squared_distance = np.float32(0)
    for channel in range(embeddings.shape[1]):
        squared_distance += (embeddings[first, channel] - embeddings[second, channel]) ** 2
    return squared_distance * patch_counts[first] * patch_counts[second] / (patch_counts[first] + patch_counts[second])


@jit
def _compute_pair_costs(embeddings: np.ndarray, patch_counts: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the (P,) float64 costs of (P, 2) `pairs` of token indices."""
    costs = np.empty(len(pairs))
    for index in range(len(pairs)):
        costs[index] = _compute_ward_cost(embeddings, patch_counts, pairs[index, 0], pairs[index, 1])
    return costs


@jit
def _merge_pairs(
    tokens: np.ndarray,
    embeddings: np.ndarray,
    patch_counts: np.ndarray,
    pairs: np.ndarray,
    max_cost: float,
    max_patch_count: int,
) -> np.ndarray:
    """Merge in place those (P, 2) `pairs` that meet both limits. Return the (N,) index that each token merged into."""
    representatives = np.arange(len(tokens))
    for pair_index in range(len(pairs)):
        target, source = representatives[pairs[pair_index, 0]], representatives[pairs[pair_index, 1]]
        if (
            target != source
            and patch_counts[target] + patch_counts[source] <= max_patch_count
            and _compute_ward_cost(embeddings, patch_counts, target, source) < max_cost
        ):
            patch_counts[target] += patch_counts[source]
            _blend_vectors(tokens[target], tokens[source], patch_counts[source] / patch_counts[target])
            _blend_vectors(embeddings[target], embeddings[source], patch_counts[source] / patch_counts[target])
            for index in range(len(representatives)):
                representatives[index] = target if representatives[index] == source else representatives[index]
    return representatives


@jit
def _blend_vectors(target: np.ndarray, source: np.ndarray, source_weight: np.float32) -> None:
    """Set `target` to its weighted mean with `source`, rescaled to the weighted mean of their squared norms."""
    mean_squared_norm = blended_squared_norm = np.float32(0)
    for index in range(len(target)):
        mean_squared_norm += target[index] ** 2 + source_weight * (source[index] ** 2 - target[index] ** 2)
        target[index] += source_weight * (source[index] - target[index])
        blended_squared_norm += target[index] ** 2
    for index in range(len(target)):
        target[index] *= np.sqrt(mean_squared_norm / blended_squared_norm)
