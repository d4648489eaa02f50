#pragma once

#include <frit/tensor.h>

#include <map>
#include <string>
#include <vector>

// Tensors in files. A save that fails leaves the old file, and one whose path has the suffix of
// another format, such as ".npz", is refused.
namespace frit {

using NamedTensors = std::map<std::string, Tensor>;

/// A file in Fortran order gives a tensor with column-major strides.
Tensor load_npy(const std::string& path);
/// The format has no bf16.
void save_npy(const std::string& path, const Tensor& tensor);

// These two read the tensors that have the given names, or all of them. One whose dtype frit lacks
// is an error if it is named, and is otherwise left undefined.

NamedTensors load_npz(const std::string& path, const std::vector<std::string>& names = {});
/// The path may also be the JSON index of a sharded checkpoint, or the checkpoint's folder.
NamedTensors load_safetensors(const std::string& path, const std::vector<std::string>& names = {});

/// The format has no c128.
void save_safetensors(const std::string& path, const NamedTensors& tensors);

}  // namespace frit
