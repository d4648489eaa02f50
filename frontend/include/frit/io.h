#pragma once

#include <frit/tensor.h>

#include <map>
#include <string>

// Tensors in files. A file that is saved appears whole or not at all.
namespace frit {

using NamedTensors = std::map<std::string, Tensor>;

/// A file in Fortran order gives a tensor with column-major strides.
Tensor load_npy(const std::string& path);
/// The format has no bf16.
void save_npy(const std::string& path, const Tensor& tensor);

NamedTensors load_safetensors(const std::string& path);
/// The format has no c128.
void save_safetensors(const std::string& path, const NamedTensors& tensors);

}  // namespace frit
