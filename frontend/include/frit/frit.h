#pragma once

#include <frit/compare.h>
#include <frit/compile.h>
#include <frit/dtype.h>
#include <frit/error.h>
#include <frit/io.h>
#include <frit/ops/copies.h>
#include <frit/ops/factories.h>
#include <frit/ops/pointwise.h>
#include <frit/ops/random.h>
#include <frit/ops/views.h>
#include <frit/scalar.h>
#include <frit/size.h>
#include <frit/tensor.h>
