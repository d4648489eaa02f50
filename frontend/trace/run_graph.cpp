#include "frontend/trace/run_graph.h"

#include <algorithm>
#include <optional>

#include "frontend/dispatch/access.h"
#include "frontend/trace/replay.h"
#include "ir/base/fail.h"
#include "ir/format/interface.h"
#include "ir/format/size_text.h"
#include "ir/graph/bound_sizes.h"
#include "ir/sizes/bound_symbols.h"
#include "ir/sizes/symbols.h"
#include "ir/types/layout.h"

namespace frit::frontend {
namespace {

using ir::SymInt;

/// The values that a call gives to a graph's symbols.
class Binding {
 public:
  Binding(const ir::Graph& graph, std::span<const Tensor> inputs,
          std::span<const GivenInteger> integers, const ir::Shape& examples)
      : values_(examples), origins_(examples.size()) {
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      const ir::Node& node = graph.node_of(graph.inputs()[index]);
      bind_axes(node.types.front().sizes, type_of(inputs[index]).sizes, Kind::size, node.name);
    }
    for (const GivenInteger& integer : integers) {
      bind(integer.form, integer.value, {Kind::integer, integer.name});
    }
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      const ir::Node& node = graph.node_of(graph.inputs()[index]);
      bind_axes(node.types.front().strides, type_of(inputs[index]).strides, Kind::stride,
                node.name);
    }
  }

  [[nodiscard]] const ir::Shape& values() const { return values_; }

  void bind_from_data(int symbol, const SymInt& value) {
    // A loop binds its symbols anew in each iteration.
    const Kind kind = origins_.at(symbol).kind;
    if (kind != Kind::example && kind != Kind::data && !ir::guard_equal(values_[symbol], value)) {
      fail(Error::Kind::shape, "the graph needs a size that depends on data, now {}, to equal {}",
           ir::example_of(value), describe(origins_[symbol]));
    }
    values_[symbol] = value;
    origins_[symbol] = {Kind::data};
  }

  [[nodiscard]] bool satisfies(const ir::Guard& guard) const {
    const SymInt left = bound(guard.left, values_);
    const SymInt right = bound(guard.right, values_);
    if (guard.relation == ir::Guard::Relation::at_most) {
      return ir::guard_at_most(left, right);
    }
    return ir::guard_equal(left, right) == (guard.relation == ir::Guard::Relation::equal);
  }

  [[nodiscard]] bool mentions_stride(const ir::Guard& guard) const {
    return std::ranges::any_of(ir::symbols_in(guard), [this](int symbol) {
      return origins_.at(symbol).kind == Kind::stride;
    });
  }

  /// Such as "; s0, size 1 of 'x', is 7", for each symbol in the forms.
  [[nodiscard]] std::string describe_symbols(const ir::Shape& forms) const {
    std::string text;
    for (const int symbol : ir::symbols_in(forms)) {
      text += fmt::format("; s{}, {}, is {}", symbol, describe(origins_.at(symbol)),
                          ir::example_of(values_[symbol]));
    }
    return text;
  }

 private:
  enum class Kind : std::uint8_t { example, size, stride, integer, data };
  struct Origin {
    Kind kind = Kind::example;
    std::string_view input = {};
    std::size_t axis = 0;
  };

  static std::string describe(const Origin& origin) {
    if (origin.kind == Kind::example) {
      return "which no input gives";
    }
    if (origin.kind == Kind::data) {
      return "which depends on data";
    }
    if (origin.kind == Kind::integer) {
      return fmt::format("the input '{}'", origin.input);
    }
    return fmt::format("{} {} of '{}'", origin.kind == Kind::size ? "size" : "stride", origin.axis,
                       origin.input);
  }

  void bind_axes(const ir::Shape& forms, const ir::Shape& given, Kind kind, std::string_view name) {
    for (std::size_t axis = 0; axis < std::min(forms.size(), given.size()); ++axis) {
      const int sign = kind == Kind::stride && forms[axis].as_atom() == nullptr ? -1 : 1;
      bind(sign * forms[axis], sign * given[axis], {kind, name, axis});
    }
  }

  void bind(const SymInt& form, const SymInt& given, const Origin& origin) {
    const ir::Atom* atom = form.as_atom();
    if (atom == nullptr || !atom->is_variable() || origins_.at(atom->id).kind != Kind::example) {
      return;
    }
    if (origin.kind == Kind::integer && atom->bounds.low >= 0 && ir::guard_less(given, 0)) {
      fail(Error::Kind::argument, "input '{}' cannot be negative, got {}", origin.input,
           ir::example_of(given));
    }
    values_[atom->id] = given;
    origins_[atom->id] = origin;
  }

  ir::Shape values_;
  std::vector<Origin> origins_;
};

void check_input(const ir::Node& placeholder, const Tensor& input, const Binding& binding) {
  const ir::TensorType& declared = placeholder.types.front();
  ir::TensorType wanted = declared;
  ir::TensorType given = type_of(input);
  for (SymInt& size : wanted.sizes) {
    size = bound(size, binding.values());
  }
  if (wanted.dtype == given.dtype && (given.names.empty() || given.names == wanted.names) &&
      std::ranges::equal(wanted.sizes, given.sizes, ir::guard_equal)) {
    return;
  }
  std::ranges::transform(wanted.sizes, wanted.sizes.begin(), ir::example_of);
  std::ranges::transform(given.sizes, given.sizes.begin(), ir::example_of);
  const bool is_explained = wanted.sizes == declared.sizes || wanted.sizes == given.sizes;
  fail(wanted.dtype == given.dtype ? Error::Kind::shape : Error::Kind::dtype,
       "input '{}' must be {}{}, got {}", placeholder.name, to_string(declared),
       is_explained ? "" : ", here " + to_string(wanted.sizes), to_string(given));
}

/// The stride of a unit axis, and every stride of an empty tensor, is never used.
void check_strides(const ir::Node& placeholder, const Tensor& input, const Binding& binding) {
  const ir::Shape& declared = placeholder.types.front().strides;
  const ir::TensorType given = type_of(input);
  for (std::size_t axis = 0; axis < declared.size(); ++axis) {
    if (!ir::guard_equal(bound(declared[axis], binding.values()), given.strides[axis]) &&
        !ir::guard_equal(given.sizes[axis], 1) && !ir::guard_equal(given.numel(), 0)) {
      fail(Error::Kind::shape,
           "the graph needs input '{}' to have the strides {}, because the function read strides "
           "as it was traced; got {}{}",
           placeholder.name, to_string(declared), ir::example_text(given.strides),
           binding.describe_symbols(declared));
    }
  }
}

}  // namespace

std::vector<Tensor> run_graph(const ir::Graph& graph, std::span<const Tensor> inputs,
                              std::span<const GivenInteger> integers,
                              std::span<const ir::Guard> guards, const ir::Interface& interface,
                              ir::Shape& symbols) {
  const bool fixed_layouts = interface.fixed_layouts;
  if (inputs.size() != graph.inputs().size()) {
    fail(Error::Kind::argument, "the graph takes {} inputs, got {}", graph.inputs().size(),
         inputs.size());
  }
  Binding binding(graph, inputs, integers, symbols);
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const ir::Node& placeholder = graph.node_of(graph.inputs()[index]);
    check_input(placeholder, inputs[index], binding);
    if (fixed_layouts) {
      check_strides(placeholder, inputs[index], binding);
    }
  }
  for (const auto& [name, form, value] : integers) {
    if (!ir::guard_equal(bound(form, binding.values()), value)) {
      fail(Error::Kind::argument, "input '{}' must be {}, got {}{}", name, to_string(form),
           ir::example_of(value), binding.describe_symbols({form}));
    }
  }
  const std::vector<int> bound_symbols = ir::bound_symbols_of(graph);
  const auto check_guards = [&](std::optional<int> symbol) {
    for (const ir::Guard& guard : guards) {
      // Replaying infers every layout again, so only the function itself can rely on strides.
      if (ir::last_needed(guard, bound_symbols) == symbol &&
          (fixed_layouts || !binding.mentions_stride(guard)) && !binding.satisfies(guard)) {
        const std::string_view source = interface.source_of(guard);
        fail(Error::Kind::shape, "the graph needs {}{}{}{}", ir::spell(guard),
             binding.describe_symbols({guard.left, guard.right}),
             source.empty() ? "" : "; the guard comes from ", source);
      }
    }
  };
  check_guards(std::nullopt);
  symbols = binding.values();
  return replay(graph, inputs, symbols, [&](int symbol) {
    binding.bind_from_data(symbol, symbols[symbol]);
    check_guards(symbol);
  });
}

std::vector<Tensor> run_graph(const ir::Graph& graph, std::span<const Tensor> inputs,
                              std::span<const std::int64_t> examples,
                              std::span<const ir::Guard> guards) {
  ir::Shape symbols(examples.begin(), examples.end());
  return run_graph(graph, inputs, {}, guards, ir::Interface(), symbols);
}

}  // namespace frit::frontend
