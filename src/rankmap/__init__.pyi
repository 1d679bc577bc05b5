from . import networks as networks
from . import operators as operators
from . import plot as plot
from . import tomography as tomography
from ._estimators import Autoencoder as Autoencoder
from ._estimators import Denoiser as Denoiser
from ._estimators import ForwardMap as ForwardMap
from ._estimators import InverseMap as InverseMap
from ._estimators import LocalMap as LocalMap
from ._estimators import OperatorSVD as OperatorSVD
from ._estimators import ReducedRankRegression as ReducedRankRegression
from ._io.read import read as read
from ._local.likeness import UnlikeInputWarning as UnlikeInputWarning
from ._maps.noise import PoissonNoise as PoissonNoise
from ._models import LearnedOperator as LearnedOperator
from ._models import LowRankMap as LowRankMap
from ._models import load as load
from ._models.local_model import LocalModel as LocalModel
from ._models.moments import Moments as Moments
from ._progress import progress as progress
from ._report import report as report

__version__: str
