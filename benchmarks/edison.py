"""Run EDISON on the pictures in an .npz file. It is GPL, so this runs in an environment of its own."""

import json
import sys
import time

import numpy as np
import pymeanshift

source, target, settings = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
labels, seconds = {}, np.zeros(len(settings))
for name, image in np.load(source).items():
    for index, (spatial, color, min_size) in enumerate(settings):
        start = time.process_time()
        labels[f"{name}_{index}"] = pymeanshift.segment(image, spatial, color, min_size, pymeanshift.SPEEDUP_MEDIUM)[1]
        seconds[index] += time.process_time() - start
np.savez(target, seconds=seconds, **labels)
