"""What is measure_process of `cosegment` besides its masks' scores: python benchmarks/cosegment.py PHOTOS

PHOTOS holds a directory for each class, each with images/ and masks/. One of them is weizmann_horse.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import cv2
import numpy as np
from scipy.stats import spearmanr
from timing import time_command, time_grabcut

import napari_cooc as cooc


def compute_jaccards(result: cooc.Cosegmentation, directory: Path) -> dict[str, float]:
    scores = {}
    for index, name in enumerate(result.layout.names):
        if (path := directory / "masks" / f"{name}.png").exists():
            predicted, truth = result.mask(index) > 0, cv2.imread(str(path), -1) > 0
            scores[name] = (predicted & truth).sum() / (predicted | truth).sum()
    return scores


def measure_outlier_rejection(horses: Path, others: list[Path], clean: dict[str, float]) -> None:
    """Swap every fifth horse for an image of another class, or for the top eighth of one, which is mostly scenery."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as temporary_directory:
        for index, path in enumerate(sorted((horses / "images").iterdir())):
            if index % 5:
                shutil.copyfile(path, Path(temporary_directory, path.name))
                continue
            image = cv2.imread(str(rng.choice(sorted((others[index // 5 % len(others)] / "images").iterdir()))))
            cv2.imwrite(f"{temporary_directory}/outlier{index}.png", image if index < 80 else image[: len(image) // 8])
        result = cooc.cosegment(temporary_directory)
    empty = [not result.mask(i).any() for i, name in enumerate(result.layout.names) if name.startswith("outlier")]
    mixed = compute_jaccards(result, horses)
    before, after = np.mean([[clean[name], mixed[name]] for name in mixed], axis=0)
    print(
        f"Outliers left empty: {sum(empty)} of {len(empty)}. The horses' J: {after:.3f}, and {before:.3f} without them"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    root = parser.parse_args().photos
    horses, directories = root / "weizmann_horse", sorted(path for path in root.iterdir() if path.is_dir())

    results = {directory: cooc.cosegment(directory / "images") for directory in directories}
    scores = {directory: compute_jaccards(result, directory) for directory, result in results.items()}
    pairs = [(result.confidence, list(scores[directory].values())) for directory, result in results.items()]
    pooled, within = spearmanr(*np.hstack(pairs))[0], np.mean([spearmanr(*pair)[0] for pair in pairs])
    print(f"Spearman of confidence with J: {pooled:.2f} over all images, {within:.2f} within a set")

    measure_outlier_rejection(horses, [directory for directory in directories if directory != horses], scores[horses])

    peer = time_grabcut(cooc.read(horses / "images"))
    for preset in ("default", "classic"):
        seconds = min(time_command("cosegment", horses / "images", "--preset", preset) for _ in range(2))
        print(f"{preset}: {seconds:.1f} s, {peer / seconds:.2f}× GrabCut ({peer:.1f} s)")


if __name__ == "__main__":
    main()
