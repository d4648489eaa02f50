#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "ir/types/tensor_type.h"

// What the rules of linear algebra check of their operands, and the types that they give.
namespace frit::ir {

void require_rank(const TensorType& matrices);
/// Matrices of a dtype that LAPACK takes.
void require_matrices(const TensorType& matrices);
void require_square_shape(const TensorType& matrices);
/// Both of the two above.
void require_square(const TensorType& matrices);
void require_choice(std::string_view parameter, const std::string& given,
                    std::initializer_list<std::string_view> choices);

TensorType column_major(DType dtype, const Shape& sizes);
/// One value of these sizes for each matrix.
TensorType for_each(const TensorType& matrices, DType dtype, const Shape& sizes = {});

}  // namespace frit::ir
