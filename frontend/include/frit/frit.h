#pragma once

// All of frit. Nothing in namespace frit::detail is for direct use.

#include <frit/compare.h>
#include <frit/compile.h>
#include <frit/control_flow.h>
#include <frit/device.h>
#include <frit/dtype.h>
#include <frit/error.h>
#include <frit/generator.h>
#include <frit/gpu.h>
#include <frit/io.h>
#include <frit/model.h>
#include <frit/ops/complex.h>
#include <frit/ops/copies.h>
#include <frit/ops/factories.h>
#include <frit/ops/fft.h>
#include <frit/ops/indexing.h>
#include <frit/ops/linalg.h>
#include <frit/ops/matrices.h>
#include <frit/ops/norms.h>
#include <frit/ops/pointwise.h>
#include <frit/ops/products.h>
#include <frit/ops/quantization.h>
#include <frit/ops/random.h>
#include <frit/ops/reductions.h>
#include <frit/ops/scatter.h>
#include <frit/ops/spectrograms.h>
#include <frit/ops/views.h>
#include <frit/ops/windows.h>
#include <frit/profile.h>
#include <frit/scalar.h>
#include <frit/size.h>
#include <frit/tensor.h>
#include <frit/transforms.h>
#include <frit/version.h>
