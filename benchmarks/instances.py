"""What is measured of repeated scenes besides their masks' scores: python benchmarks/instances.py PART SETS

SETS holds a directory for each set, with images/ and instance masks/.
single: five images of each set, each run alone.  recurrence: those images without the graph's likelihood.
cellpose: the CPU time of Cellpose 3's network, with random weights. It needs `pip install --no-deps "cellpose<4"`.
"""

import argparse
import importlib.util
import runpy
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from scipy.stats import spearmanr

import napari_cooc as cooc
from napari_cooc.core.sampling import sample_uniform_indices
from napari_cooc.engine.executor import limit_library_threads
from napari_cooc.hybrid_graph import proposal_graph
from napari_cooc.models import recurrence
from napari_cooc.models.examples import compute_f1, count_matches
from napari_cooc.models.scale_search import ProposalExtractor, ProposalWeights
from napari_cooc.networks.sam import Sam
from napari_cooc.segmenters.prompted_proposals import PromptedProposer

IMAGES_PER_SET = 5


def iterate_samples(directory: Path) -> Iterator[tuple[Path, np.ndarray]]:
    paths = sorted((directory / "images").iterdir())
    for index in sample_uniform_indices(len(paths), IMAGES_PER_SET):
        yield paths[index], cv2.imread(f"{directory}/masks/{paths[index].stem}.png", -1).astype(int)


def measure_f1(predicted: np.ndarray, truth: np.ndarray) -> float:
    return compute_f1(count_matches(predicted.astype(int), truth, np.ones(truth.shape, bool), 0.5))


def compute_best_iou(mask: np.ndarray, truth: np.ndarray) -> float:
    areas = np.bincount(truth.ravel())
    overlaps = np.bincount(truth[mask], minlength=len(areas))
    return (overlaps / (areas + mask.sum() - overlaps))[1:].max()


def measure_single_images(directory: Path) -> list[float]:
    """Return the mean F1, and the Spearman correlation of the instances' confidence with their IoU."""
    scores, confidences, ious = [], [], []
    for path, truth in iterate_samples(directory):
        result = cooc.cosegment(path, settings={"masks.instances": True})
        mask, table = result.mask(0), result.measurements
        scores.append(measure_f1(mask, truth))
        confidences += table["confidence"].tolist()
        ious += [compute_best_iou(mask == label, truth) for label in table["id"]]
    return [np.mean(scores), spearmanr(confidences, ious)[0]]


def measure_recurrence(directory: Path) -> list[float]:
    """Return the mean F1 of the chosen proposals, and then of those chosen by quality alone at three thresholds."""
    extractor, rows = ProposalExtractor(PromptedProposer(Sam.for_device())), []
    for path, truth in iterate_samples(directory):
        with limit_library_threads():
            features = extractor.extract_features(cooc.read(path).get_frame(0))
        choices = [features.make_choice(ProposalWeights())]
        with patch.object(proposal_graph, "PARAMETERS", replace(proposal_graph.PARAMETERS, likelihood_weight=0)):
            for min_score in (0.7, 0.8, 0.87):
                with patch.object(
                    recurrence, "PARAMETERS", replace(recurrence.PARAMETERS, min_score_range=(min_score,) * 2)
                ):
                    choices.append(features.make_choice(ProposalWeights()))
        top, left, bottom, right = box = features.boxes[0]
        window = truth[top:bottom, left:right]
        rows.append([measure_f1(choice.accepted.draw_labels(box, window.shape), window) for choice in choices])
    return np.mean(rows, axis=0).tolist()


def time_cellpose(directory: Path) -> list[float]:
    """Return the CPU seconds for all images at their own size, on one thread, without start-up."""
    import torch

    torch.set_num_threads(1)
    package_directory = Path(importlib.util.find_spec("cellpose").origin).parent
    network = runpy.run_path(package_directory / "resnet_torch.py")["CPnet"]([2, 32, 64, 128, 256], 3, 3).eval()
    sizes, start = cooc.read(directory / "images").layout.sizes, time.process_time()
    with torch.inference_mode():
        for height, width in sizes:
            network(torch.rand(1, 2, height + -height % 8, width + -width % 8))
    return [time.process_time() - start]


if __name__ == "__main__":
    parts = {"single": measure_single_images, "recurrence": measure_recurrence, "cellpose": time_cellpose}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("sets", type=Path)
    args, results = parser.parse_args(), []
    for set_directory in sorted(path for path in args.sets.iterdir() if path.is_dir()):
        results.append(parts[args.part](set_directory))
        print(set_directory.name, np.round(results[-1], 3), flush=True)
    print("mean", np.mean(results, axis=0).round(3))
