import math

from support import FLOATS, Error, Sample, tensor

SAMPLES = [
    *(
        Sample("_cdist_forward", tensor(2, 1, 3, 5), tensor(3, 4, 5), p, None)
        for p in (0.0, 1.0, 2.0, 3.0, math.inf)
    ),
    Sample("_cdist_forward", tensor(3, 0), tensor(2, 0), math.inf, None, dtypes=FLOATS[:2]),
    Error("_cdist_forward", tensor(3, 5), tensor(3, 4), 2.0, None),
    Error("_cdist_forward", tensor(3, 5), tensor(3, 5), -1.0, None),
    Sample("_pdist_forward", tensor(9, 4), 2.0, dtypes=FLOATS[:2]),
    Sample("_pdist_forward", tensor(2, 4), 1.5),
    Sample("_pdist_forward", tensor(1, 4), 2.0),
]
