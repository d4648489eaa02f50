#pragma once

#include <frit/compare.h>
#include <frit/compile.h>
#include <frit/io.h>
#include <frit/profile.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace frit {

namespace detail {
struct ModelState;
struct ModelAccess;
}  // namespace detail

/// The dtype and sizes that an input must have.
struct InputType {
  /// Stands for a size that may vary.
  static constexpr std::int64_t dynamic = -1;

  DType dtype = DType::f32;
  /// Empty for a number.
  std::vector<std::int64_t> sizes;
};

/// How a loaded model holds its weights.
struct LoadOptions {
  /// Packs a second copy of the weights for matrix products, and computes once what depends only on
  /// them. Without it, a model takes half the memory, and products with many rows are slower.
  bool freeze = true;
};

/// What `frit.export` or a compiled function's `save` wrote. It is compiled when first called, and
/// a call outside the file's guards raises. Copies share their weights and their compiled code. Any
/// number of threads may call it.
class Model {
 public:
  /// A tensor or a number, and the input that it is for, if that is given by name.
  struct Input {
    template <std::convertible_to<Operand> Value>
    Input(const Value& given) : value(given) {}
    Input(std::string input, Operand given) : name(std::move(input)), value(std::move(given)) {}

    std::string name;
    Operand value;
  };

  /// `{ids, mask}`, `{{"ids", ids}, {"mask", mask}}`, or a container of either. Values without a
  /// name go, in order, to the inputs that are left.
  struct Inputs {
    Inputs(std::initializer_list<Input> given = {}) : items(given) {}
    Inputs(std::vector<Input> given) : items(std::move(given)) {}
    Inputs(const std::vector<Tensor>& given) : items(given.begin(), given.end()) {}
    Inputs(const NamedTensors& given);

    std::vector<Input> items;
  };

  /// Holds no model; using it raises.
  Model() = default;

  /// One tensor for each of `output_names`. A number is returned as a tensor of rank 0.
  std::vector<Tensor> operator()(const Inputs& inputs) const;
  /// Compiles for inputs like these and packs the weights, without running. The inputs may come
  /// from `Tensor::meta`. Processes that are forked afterwards share the packed weights.
  void prepare(const Inputs& inputs) const;

  [[nodiscard]] std::vector<std::string> input_names() const;
  [[nodiscard]] std::vector<std::string> output_names() const;
  [[nodiscard]] InputType input_type(const std::string& name) const;
  /// A description for people to read, which `frit info` prints.
  [[nodiscard]] std::string info() const;

  /// A model with its own copy of the weights on that device, or this one if they are there.
  [[nodiscard]] Model to(Device device) const;
  /// Writes the model, with the present values of the weights that it writes.
  void save(const std::string& path) const;

  /// As `Compiled::dump`. The stage "json" is the file's graph, and needs no call.
  [[nodiscard]] std::string dump(std::string_view stage) const;
  [[nodiscard]] Stats stats() const;

 private:
  friend detail::ModelAccess;

  std::shared_ptr<const detail::ModelState> state_;
};

/// Reads a model file or a graph. `Options::freeze` is ignored.
Model load(const std::string& path, Options options = {}, LoadOptions weights = {});

/// As for a compiled function. The eager side runs the file's graph op by op.
Report compare(const Tolerance& tolerance, const Model& model, const Model::Inputs& inputs);
Report compare(const Model& model, const Model::Inputs& inputs);
Profile profile(const Model& model, const Model::Inputs& inputs);

}  // namespace frit
