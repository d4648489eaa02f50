#pragma once

#include <frit/tensor.h>

#include <optional>

// With no device given, a new tensor is on the CPU or, inside a compiled function, on the GPU of
// its arguments.
namespace frit {

/// Its values are unspecified.
Tensor empty(const Sizes& size, DType dtype = DType::f32,
             std::optional<Device> device = std::nullopt);
Tensor zeros(const Sizes& size, DType dtype = DType::f32,
             std::optional<Device> device = std::nullopt);
Tensor ones(const Sizes& size, DType dtype = DType::f32,
            std::optional<Device> device = std::nullopt);
/// The dtype defaults to bool, i64 or f32, after the value.
Tensor full(const Sizes& size, const Scalar& fill_value, std::optional<DType> dtype = std::nullopt,
            std::optional<Device> device = std::nullopt);

// These have the input's sizes and order of strides, and by default its dtype.
Tensor empty_like(const Tensor& input, std::optional<DType> dtype = std::nullopt);
Tensor zeros_like(const Tensor& input, std::optional<DType> dtype = std::nullopt);
Tensor ones_like(const Tensor& input, std::optional<DType> dtype = std::nullopt);
Tensor full_like(const Tensor& input, const Scalar& fill_value,
                 std::optional<DType> dtype = std::nullopt);

/// The end is left out. The dtype defaults to i64 if every argument is an integer, else to f32.
Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step = 1,
              std::optional<DType> dtype = std::nullopt,
              std::optional<Device> device = std::nullopt);
Tensor arange(const Scalar& end, std::optional<DType> dtype = std::nullopt,
              std::optional<Device> device = std::nullopt);
/// Both ends are included.
Tensor linspace(double start, double end, const Size& steps, DType dtype = DType::f32,
                std::optional<Device> device = std::nullopt);
Tensor eye(const Size& n, const Size& m, DType dtype = DType::f32,
           std::optional<Device> device = std::nullopt);
Tensor eye(const Size& n, DType dtype = DType::f32, std::optional<Device> device = std::nullopt);

// These keep a triangle of the last two axes and zero the rest. Diagonals are counted upward.
Tensor tril(const Tensor& input, const Size& diagonal = 0);
Tensor triu(const Tensor& input, const Size& diagonal = 0);

Tensor fill_(const Tensor& input, const Operand& value);
Tensor zero_(const Tensor& input);

}  // namespace frit
