import resource
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("call", "limit"),
    [
        ("cooc.discover(np.broadcast_to(np.uint8(0), (5, 90_000, 90_000)))", "450,000,000 pixels"),
        ("cooc.cosegment(np.broadcast_to(np.uint8(0), (10**10, 9, 9)))", "over 2,000,000"),
        ("cooc.cosegment(np.zeros((5, 9, 9)), settings={'codebook.words': 10**9})", "from 2 to 1000"),
        ("cooc.find_clusters(sparse.coo_array((10**6, 10**6)), 0.5, 0.5, 1, 0)", "over 10,000"),
        ("cooc.solve_hybrid_graph(*[np.broadcast_to(0.0, (10**6, 10**6))] * 2)", "over 10,000"),
    ],
)
def test_input_over_a_limit_is_rejected_before_allocation(call, limit):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))

    program = f"import napari_cooc as cooc, numpy as np; from scipy import sparse; {call}"
    run = subprocess.run(
        [sys.executable, "-c", program], preexec_fn=limit_memory, capture_output=True, text=True, timeout=60
    )
    assert "CoocError" in run.stderr and limit in run.stderr
