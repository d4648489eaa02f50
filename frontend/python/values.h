#pragma once

// How tensors and numbers cross between Python and frit. All of it needs the GIL.

#include <frit/compile.h>
#include <frit/tensor.h>
#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "frontend/trace/trace.h"

namespace frit::python {

namespace nb = nanobind;

/// What the Python half of the package gives to this half when it is imported. Never released.
struct Package {
  nb::handle tensor_class;
  nb::handle size_class;
  nb::handle scalar_class;
  /// One for each Error::Kind.
  nb::handle error_classes;
  nb::handle split_node;
  nb::handle describe_line;
  /// `frit._tracing`.
  nb::handle tracing;
  std::string folder;
};
Package& package();

/// Whose type a tensor has. Results take the greatest among the arguments.
/// `outline` asks for frit's tensors and plain numbers, whatever they were.
enum class Library : std::uint8_t { none, numpy, torch, frit, outline };
const char* name_of(Library library);

enum class Gradients : std::uint8_t { refuse, ignore };

struct Imported {
  Tensor tensor;
  Library library;
  /// Whether frit could not address the memory as it was. Such a copy is read-only.
  bool is_copy = false;
};

/// Empty if the object is neither a tensor nor a stand-in for one. In a trace, a real tensor
/// becomes a captured input.
std::optional<Imported> import_tensor(nb::handle object, Gradients gradients = Gradients::refuse);
/// The same, but raises if it is not a tensor.
Imported need_tensor(nb::handle object);
/// The same for a real tensor, which no trace gets to know of.
std::optional<Imported> import_real_tensor(nb::handle object, Gradients gradients);
/// Whether this thread traces a body that sees stand-ins.
bool sees_stand_ins();
/// Whether the object stands, in a trace, for one of NumPy's scalars.
bool is_scalar_stand_in(nb::handle object);
/// Shares the memory. Inside a body it gives stand-ins, or else frit's tensors.
nb::object export_tensor(const Tensor& tensor, Library library);
/// Torch tensors that are exported together share a storage where they share memory.
std::vector<nb::object> export_tensors(std::span<const Tensor> tensors, Library library);
nb::object wrap_tensor(Tensor tensor);
/// Raises in a trace, as reading values does, unless they are real and read-only.
nb::object to_library(const Tensor& tensor, Library library);

/// PyTorch's current stream for this thread. This alone does not need the GIL.
void* torch_stream(Device gpu);
/// Sets `data` and `owner` to those of a new torch tensor, which the first export then returns.
void allocate_in_torch(runtime::Array& layout);

/// Throws one of frit's errors in its C++ form, which `compare` needs. Returns for any other.
void rethrow_as_error(const nb::python_error& error);

/// The items of the option `dynamic_axes`.
using MarkedAxes = std::vector<std::pair<std::size_t, std::vector<std::int64_t>>>;
std::vector<DynamicAxes> dynamic_axes_of(const MarkedAxes& marked);

/// Bumps the version counter, if the memory is a torch tensor's.
void note_write(const Tensor& target);

/// Empty unless the object is a bool, an int or a float: Python's, NumPy's or a symbolic one.
std::optional<Scalar> import_scalar(nb::handle object);
/// A plain Python number unless it is symbolic.
nb::object export_scalar(const Scalar& scalar);
nb::tuple export_sizes(const Sizes& sizes);
/// An op's argument, as `_core.call` takes it. A tensor operand gives None.
nb::object export_argument(const ir::Argument& argument);

/// Lives while this thread runs the Python body of a compiled function, traced or not.
class BodyScope {
 public:
  struct Capture {
    nb::object object;
    Imported imported;
  };

  /// What the body sees for NumPy's and PyTorch's tensors.
  enum class View : std::uint8_t { frit_tensors, stand_ins };

  explicit BodyScope(View view);
  ~BodyScope();
  BodyScope(const BodyScope&) = delete;
  BodyScope& operator=(const BodyScope&) = delete;

  /// The innermost, or null.
  static BodyScope* current();

  View view;
  /// The NumPy and torch tensors that the trace has met, by identity.
  std::unordered_map<PyObject*, Capture> captures;
  /// Stands for the user's line, if set.
  std::optional<std::string> source;

 private:
  frontend::SourceHook hook_;
  BodyScope* outer_;
};

/// A trace keeps the GIL, because it asks Python for each node's line.
template <class Run>
std::invoke_result_t<Run> without_gil(const Run& run) {
  std::optional<nb::gil_scoped_release> released;
  if (frontend::Trace::current() == nullptr) {
    released.emplace();
  }
  return run();
}

void import_numpy();
void bind_reports(nb::module_& module);
void bind_tracing(nb::module_& module);
void bind_control_flow(nb::module_& module);
void bind_transforms(nb::module_& module);
void bind_function(nb::module_& module);
void bind_stateful_function(nb::module_& module);
void bind_files(nb::module_& module);
void bind_model(nb::module_& module);

}  // namespace frit::python
