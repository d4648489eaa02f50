#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "frontend/compile/variant.h"
#include "ir/format/interface.h"
#include "runtime/io/safetensors.h"

namespace frit::frontend {

/// Saves a variant as a model. A binding says what the arguments are called, in the order of the
/// parameters, and how the results nest. Positions count the tensors, or the scalars, among leaves.
class Saver {
 public:
  explicit Saver(std::shared_ptr<const Variant> variant);

  /// Leaves in the structure of the variant's own. Each scalar is its position, and each tensor has
  /// that for its only size.
  [[nodiscard]] detail::Leaves argument_outline() const;
  [[nodiscard]] detail::Leaves result_outline() const;

  void add_tensor(std::string name, std::size_t position);
  void add_scalar(std::string name, std::size_t position);
  /// An argument that the trace took for a constant.
  void add_constant(std::string name, ir::Argument value);
  [[nodiscard]] ir::Interface::Result scalar_result(std::size_t position) const;

  struct Settings {
    /// A captured tensor takes its name from these, if it is among them.
    runtime::NamedArrays known = {};
    bool isolated_writes = false;
    /// Whether the nodes keep the lines of the user's program.
    bool sources = false;
    /// What caused each guard, in the order in which the trace recorded them. Empty if unknown.
    std::vector<std::string> guard_sources = {};
  };
  /// The file holds only the data that calls need.
  void save(const std::filesystem::path& path, ir::Interface::Result returns,
            const Settings& settings) const;

 private:
  std::shared_ptr<const Variant> variant_;
  std::vector<ir::Interface::Input> inputs_;
};

}  // namespace frit::frontend
