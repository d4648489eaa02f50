#include "ir/ops/linalg/matrix_types.h"

#include "ir/base/dtypes.h"
#include "ir/base/fail.h"
#include "ir/ops/axes.h"
#include "ir/ops/linalg/linalg.h"
#include "ir/ops/promotion.h"
#include "ir/sizes/guards.h"

namespace frit::ir {

void require_rank(const TensorType& matrices) {
  if (matrices.rank() < 2) {
    fail(Error::Kind::shape, "expected matrices, which have at least two axes");
  }
}

void require_matrices(const TensorType& matrices) {
  require_rank(matrices);
  require_floating_or_complex(matrices.dtype);
  if (is_half(matrices.dtype)) {
    fail(Error::Kind::dtype, "{} is too imprecise: cast it to f32", name_of(matrices.dtype));
  }
}

void require_square_shape(const TensorType& matrices) {
  require_rank(matrices);
  if (!guard_equal(matrices.sizes.end()[-2], matrices.sizes.back())) {
    fail(Error::Kind::shape, "the matrices must be square");
  }
}

void require_square(const TensorType& matrices) {
  require_matrices(matrices);
  require_square_shape(matrices);
}

void require_choice(std::string_view parameter, const std::string& given,
                    std::initializer_list<std::string_view> choices) {
  if (std::ranges::find(choices, given) == choices.end()) {
    std::string listed;
    for (const std::string_view choice : choices) {
      listed += fmt::format("{}'{}'", listed.empty() ? "" : ", ", choice);
    }
    fail(Error::Kind::argument, "{} must be one of {}; got '{}'", parameter, listed, given);
  }
}

TensorType column_major(DType dtype, const Shape& sizes) {
  Axes order = axis_range(0, std::ssize(sizes));
  if (order.size() >= 2) {
    std::swap(order.end()[-2], order.back());
  }
  return TensorType::dense(dtype, sizes, order);
}

TensorType for_each(const TensorType& matrices, DType dtype, const Shape& sizes) {
  return TensorType::contiguous(dtype, joined(batch_sizes(matrices.sizes), sizes));
}

}  // namespace frit::ir
