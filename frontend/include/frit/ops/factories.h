#pragma once

#include <frit/tensor.h>

#include <optional>

// With no device given, a new tensor is on the CPU or, inside a compiled function, on the GPU of
// its arguments.
namespace frit {

/// Sets the dtype that the whole process uses where nothing else says which float to use: in the
/// functions below, and for results such as `arange(5) / 2`. It starts as f32.
void set_default_dtype(DType dtype);
DType get_default_dtype();

/// Its values are unspecified.
Tensor empty(const Sizes& size, std::optional<DType> dtype = std::nullopt,
             std::optional<Device> device = std::nullopt);
Tensor zeros(const Sizes& size, std::optional<DType> dtype = std::nullopt,
             std::optional<Device> device = std::nullopt);
Tensor ones(const Sizes& size, std::optional<DType> dtype = std::nullopt,
            std::optional<Device> device = std::nullopt);
/// The dtype defaults to bool, i64 or the default float, after the value.
Tensor full(const Sizes& size, const Scalar& fill_value, std::optional<DType> dtype = std::nullopt,
            std::optional<Device> device = std::nullopt);

// These have the input's sizes and order of strides, and by default its dtype.
Tensor empty_like(const Tensor& input, std::optional<DType> dtype = std::nullopt);
Tensor zeros_like(const Tensor& input, std::optional<DType> dtype = std::nullopt);
Tensor ones_like(const Tensor& input, std::optional<DType> dtype = std::nullopt);
Tensor full_like(const Tensor& input, const Scalar& fill_value,
                 std::optional<DType> dtype = std::nullopt);

/// The end is left out. The dtype defaults to i64 if every argument is an integer, else to the
/// default.
Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step = 1,
              std::optional<DType> dtype = std::nullopt,
              std::optional<Device> device = std::nullopt);
Tensor arange(const Scalar& end, std::optional<DType> dtype = std::nullopt,
              std::optional<Device> device = std::nullopt);
/// Both ends are included.
Tensor linspace(double start, double end, const Size& steps,
                std::optional<DType> dtype = std::nullopt,
                std::optional<Device> device = std::nullopt);
Tensor eye(const Size& n, const Size& m, std::optional<DType> dtype = std::nullopt,
           std::optional<Device> device = std::nullopt);
Tensor eye(const Size& n, std::optional<DType> dtype = std::nullopt,
           std::optional<Device> device = std::nullopt);

// These keep a triangle of the last two axes and zero the rest. Diagonals are counted upward.
Tensor tril(const Tensor& input, const Size& diagonal = 0);
Tensor triu(const Tensor& input, const Size& diagonal = 0);

Tensor fill_(const Tensor& input, const Operand& value);
Tensor zero_(const Tensor& input);

}  // namespace frit
