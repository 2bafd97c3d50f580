from .cdl import CDL
from .dcrl import DCRL
from .distances import METRICS, log_kernel, paired_set_distances, set_distances
from .evaluation import Identification, Verification, identification, verification
from .herml import HERML
from .itml import ITML
from .lerm import LERM
from .linear import linear_patches, principal_angles, subspace
from .lmnn import LMNN
from .nearest import NearestSet
from .per_image import PerImage
from .spd import covariance, gaussian_matrix

__all__ = [
    "CDL",
    "DCRL",
    "HERML",
    "ITML",
    "LERM",
    "LMNN",
    "METRICS",
    "Identification",
    "NearestSet",
    "PerImage",
    "Verification",
    "covariance",
    "gaussian_matrix",
    "identification",
    "linear_patches",
    "log_kernel",
    "paired_set_distances",
    "principal_angles",
    "set_distances",
    "subspace",
    "verification",
]
