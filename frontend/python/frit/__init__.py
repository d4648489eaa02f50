"""A JIT compiler for tensor programs, whose ops and semantics follow PyTorch's eager mode."""

import os as _os

from frit import _core, _errors, _tracing
from frit import fft as fft
from frit import linalg as linalg
from frit._compile import Compiled as Compiled
from frit._compile import compare as compare
from frit._compile import compile as compile
from frit._control_flow import *
from frit._core import Profile as Profile
from frit._core import Report as Report
from frit._core import Stats as Stats
from frit._creation import *
from frit._devices import *
from frit._dtypes import *
from frit._errors import *
from frit._explain import explain as explain
from frit._explain import profile as profile
from frit._files import *
from frit._models.model import Model as Model
from frit._models.model import export as export
from frit._models.model import export_decoder as export_decoder
from frit._models.model import load as load
from frit._ops import *
from frit._tensor import Tensor as Tensor
from frit._tracing import sources as _sources
from frit._tracing import trees as _trees
from frit._tracing.symbolic import *
from frit._transforms import *

__version__ = _core.version

_core.connect(
    Tensor,
    Size,
    Scalar,
    _errors.BY_KIND,
    _trees.split,
    _sources.describe_line,
    _tracing,
    _os.path.dirname(__file__) + _os.sep,
)
