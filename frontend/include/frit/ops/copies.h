#pragma once

#include <frit/tensor.h>

#include <optional>
#include <string_view>
#include <vector>

// Ops that move elements into other memory.
namespace frit {

Tensor flip(const Tensor& input, const Dims& dims);
/// Takes one shift for each axis. With no axes, one shift rolls the elements in row-major order.
Tensor roll(const Tensor& input, const Sizes& shifts, const Dims& dims = {});
/// Tiles the input, with one count for each axis. Spare counts add leading axes.
Tensor repeat(const Tensor& input, const Sizes& repeats);
/// Joins along an existing axis, promoting to a common dtype.
Tensor cat(const std::vector<Tensor>& tensors, const Dim& dim = 0);
/// Joins along a new axis.
Tensor stack(const std::vector<Tensor>& tensors, const Dim& dim = 0);

/// Takes the amounts before and after the last axis, then those of the one before it, and so on. A
/// negative amount removes elements. The modes are "constant" (with `value`, by default 0),
/// "reflect", "replicate" and "circular".
Tensor pad(const Tensor& input, const Sizes& pad, std::string_view mode = "constant",
           const std::optional<Operand>& value = {});

/// Writes `src`, broadcast and converted, into `input`, and returns `input`. Where the two overlap,
/// all of `src` is read first. Raises if `input` is read-only or its elements share memory.
Tensor copy_(const Tensor& input, const Operand& src);

}  // namespace frit
