#pragma once

#include <frit/model.h>

#include <cstddef>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "frontend/model/model_file.h"
#include "ir/format/interface.h"

namespace frit::detail {

/// A loaded model, as a function whose body replays the graph. It is compiled like any other
/// function. A call that breaks an assumption of the passes compiles another variant, and one that
/// breaks an assumption of the file raises an error while it is traced.
struct ModelState {
  /// For each of `arguments`, its value if the call gives one.
  using Given = std::vector<std::optional<Operand>>;

  ModelState(frontend::ModelFile file, Options options, Device place);
  ModelState(const ModelState&) = delete;
  ModelState& operator=(const ModelState&) = delete;

  /// Among `arguments`. Raises at an unknown name.
  [[nodiscard]] std::size_t position_of(const std::string& name) const;
  /// Raises at an unknown name, or an input that is given twice or one too many.
  [[nodiscard]] Given match(const Model::Inputs& inputs) const;
  /// The body's arguments: a tensor for each placeholder, and the integers that may vary. Raises
  /// unless the rest are as the file fixes them.
  [[nodiscard]] Leaves leaves_of(const Given& given) const;
  /// What `body` does. `symbols` receives the value of each of the file's symbols.
  [[nodiscard]] Leaves replay(const Leaves& given, ir::Shape& symbols) const;
  /// One tensor for each tensor and number that the file returns.
  [[nodiscard]] std::vector<Tensor> outputs_of(const Leaves& results) const;
  [[nodiscard]] const ir::TensorType& type_of(const ir::Interface::Input& input) const;
  /// The graph, and the weights as they are now. They are not copied.
  [[nodiscard]] frontend::ModelFile file() const;

  ir::SavedGraph saved;
  /// Where the weights are, and where the graph makes its own tensors.
  Device device;
  /// The inputs that a call gives, under names that differ.
  std::vector<ir::Interface::Input> arguments;
  /// The positions of those that the graph may write.
  std::vector<std::size_t> written_arguments;
  ir::Interface::Result returns;
  /// The tensors and numbers in `returns`, each under its whole name.
  std::vector<ir::Interface::Result> outputs;
  /// Gives the graph's outputs, and the numbers among `outputs`.
  Body body;
  Function function;

 private:
  void check_isolation(const Given& given) const;

  /// For each placeholder; undefined unless it is a weight that the file holds.
  std::vector<Tensor> weights_;
  std::unordered_map<std::string, std::size_t> positions_;
};

struct ModelAccess {
  static Model make(frontend::ModelFile file, Options options, LoadOptions weights = {},
                    Device device = {});
  /// Raises if it holds no model.
  static const ModelState& state(const Model& model);
};

}  // namespace frit::detail

namespace frit::frontend {

/// Whether C++ and the command can give or take this input's value: it is not None or a string.
bool is_tensor_or_number(const std::optional<ir::Argument>& value);
/// Null unless the input is an integer that may vary.
const ir::SymInt* varying_integer(const ir::Interface::Input& input);

}  // namespace frit::frontend
