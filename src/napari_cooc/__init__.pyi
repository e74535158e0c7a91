from .api import Model, cosegment, discover, load, track
from .core.objects import Object
from .errors import Cancelled, CoocError
from .hybrid_graph.solver import solve_hybrid_graph
from .io.opening import read
from .io.stack import Stack
from .project.paint import Paint
from .project.results import Cosegmentation, Discovery
from .segmenters.mean_shift import mean_shift
from .stepwise import cluster, cooccurrence, detect, multisegment, tokenize
from .ui.layers import show
from .word_cooccurrence.find_clusters import find_clusters

__all__ = [
    "Cancelled",
    "CoocError",
    "Cosegmentation",
    "Discovery",
    "Model",
    "Object",
    "Paint",
    "Stack",
    "cluster",
    "cooccurrence",
    "cosegment",
    "detect",
    "discover",
    "find_clusters",
    "load",
    "mean_shift",
    "multisegment",
    "read",
    "show",
    "solve_hybrid_graph",
    "tokenize",
    "track",
]
