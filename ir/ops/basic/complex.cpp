// The views between complex numbers and their parts. The pointwise ops on them are with the others.

#include "ir/base/dtypes.h"
#include "ir/ops/basic/views.h"
#include "ir/ops/call.h"
#include "ir/ops/names.h"
#include "ir/ops/promotion.h"
#include "ir/ops/rows.h"
#include "ir/types/layout.h"

namespace frit::ir {
namespace {

void require_complex(DType dtype) {
  if (!is_complex(dtype)) {
    fail(Error::Kind::dtype, "expected a complex dtype, got {}", name_of(dtype));
  }
}

Results view_of(TensorType type) {
  type.is_number = false;
  return Results::views({std::move(type)});
}

Results view_as_real(const TensorType& input) {
  require_complex(input.dtype);
  return view_of(as_parts(input));
}

Results real(const TensorType& input) {
  return view_of(is_complex(input.dtype) ? without_axis(as_parts(input), input.rank()) : input);
}

Results imag(const TensorType& input) {
  require_complex(input.dtype);
  TensorType part = without_axis(as_parts(input), input.rank());
  part.offset = part.offset + 1;
  return view_of(part);
}

bool is_even(const SymInt& value) {
  return guard_equal(floor_div(value, 2) * 2, value);
}

bool holds_aligned_pairs(const TensorType& input) {
  for (std::int64_t axis = 0; axis + 1 < input.rank(); ++axis) {
    if (!is_even(input.strides[axis]) && !guard_equal(input.sizes[axis], 1)) {
      return false;
    }
  }
  return guard_equal(input.strides.back(), 1) && is_even(input.offset);
}

Results view_as_complex(const TensorType& input) {
  if (input.dtype != DType::f32 && input.dtype != DType::f64) {
    fail(Error::Kind::dtype, "expected f32 or f64, got {}", name_of(input.dtype));
  }
  if (input.rank() == 0 || !guard_equal(input.sizes.back(), 2)) {
    fail(Error::Kind::shape, "the last axis must have size 2");
  }
  if (!holds_aligned_pairs(input) && !guard_equal(input.numel(), 0)) {
    fail(Error::Kind::shape,
         "the last stride must be 1, and the other strides and the offset even; got strides {} and "
         "offset {}",
         example_text(input.strides), example_of(input.offset));
  }
  TensorType view = without_axis(input, input.rank() - 1);
  view.dtype = promote(input.dtype, DType::c64);
  for (SymInt& stride : view.strides) {
    stride = floor_div(stride, 2);
  }
  view.offset = floor_div(view.offset, 2);
  return view_of(view);
}

Results conj(const TensorType& input) {
  if (!is_complex(input.dtype)) {
    return view_of(input);
  }
  return laid_out_like({&input, 1}, input.dtype, input.sizes);
}

}  // namespace

std::vector<OpRow> complex_rows() {
  return with_names_rule(leading_names,
                         {
                             {"view_as_real(Tensor input) -> Tensor", rule<view_as_real>},
                             {"view_as_complex(Tensor input) -> Tensor", rule<view_as_complex>},
                             {"real(Tensor input) -> Tensor", rule<real>},
                             {"imag(Tensor input) -> Tensor", rule<imag>},
                             {"conj(Tensor input) -> Tensor", rule<conj>},
                         });
}

}  // namespace frit::ir
