#pragma once

#include "fuzz/generator.h"

namespace frit::fuzz {

/// Zeta, the incomplete gamma functions and the orthogonal polynomials.
Step iterating(Draft& draft);
/// Histograms.
Step binning(Draft& draft);
/// `ctc_loss`.
Step transcribing(Draft& draft);
/// Antialiased resizing and fractional max pooling.
Step windowing(Draft& draft);

}  // namespace frit::fuzz
