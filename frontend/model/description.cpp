#include "frontend/model/description.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "ir/format/node_text.h"
#include "ir/format/size_text.h"

namespace frit::frontend {
namespace {

using detail::ModelState;
using Input = ir::Interface::Input;
using Result = ir::Interface::Result;
using Rows = std::vector<std::pair<std::string, std::string>>;

std::string section(std::string_view title, const Rows& rows) {
  std::size_t width = 0;
  for (const auto& [name, text] : rows) {
    width = std::max(width, name.size());
  }
  std::string lines = rows.empty() ? "" : fmt::format("{}\n", title);
  for (const auto& [name, text] : rows) {
    lines += fmt::format("  {:{}}{}{}\n", name, text.empty() ? 0 : width, text.empty() ? "" : "  ",
                         text);
  }
  return lines;
}

std::string describe_value(const ir::Argument& value) {
  if (const auto* integer = std::get_if<ir::SymInt>(&value)) {
    return (integer->is_constant() ? "always " : "the integer ") + spell(*integer);
  }
  if (const auto* real = std::get_if<double>(&value)) {
    return "always " + ir::describe_real(*real);
  }
  if (const auto* text = std::get_if<std::string>(&value)) {
    return fmt::format("always '{}'", *text);
  }
  const auto* truth = std::get_if<bool>(&value);
  return truth != nullptr ? fmt::format("always {}", *truth) : "always None";
}

std::string describe_type(const ir::TensorType& type) {
  std::vector<std::string> sizes;
  for (const ir::SymInt& size : type.sizes) {
    sizes.push_back(spell(size));
  }
  return type.is_number ? fmt::format("a number, as {}", name_of(type.dtype))
                        : fmt::format("{}[{}]", name_of(type.dtype), fmt::join(sizes, ", "));
}

Rows input_rows(const ModelState& model) {
  Rows rows;
  for (const Input& input : model.arguments) {
    const bool is_written = std::ranges::count(model.written_arguments, rows.size()) > 0;
    const std::string text =
        input.value ? describe_value(*input.value) : describe_type(model.type_of(input));
    rows.emplace_back(input.name, text + (is_written ? ", written in place" : ""));
  }
  return rows;
}

Rows output_rows(const ModelState& model) {
  const ir::Graph& graph = model.saved.graph;
  Rows rows;
  for (const Result& output : model.outputs) {
    rows.emplace_back(output.name,
                      output.kind == Result::Kind::output
                          ? describe_type(graph.type_of(graph.outputs()[output.output]))
                          : describe_value(output.value));
  }
  return rows;
}

Rows guard_rows(const ModelState& model) {
  Rows rows;
  for (const ir::Guard& guard : model.saved.guards) {
    rows.emplace_back(spell(guard), model.saved.interface->source_of(guard));
  }
  return rows;
}

std::string describe_bytes(std::int64_t bytes) {
  const auto amount = static_cast<double>(bytes);
  return amount < 1e3   ? fmt::format("{} bytes", bytes)
         : amount < 1e6 ? fmt::format("{:.1f} kB", amount / 1e3)
                        : fmt::format("{:.1f} MB", amount / 1e6);
}

/// Weights that are views of one stored tensor count once, as the largest of them.
Rows weight_rows(const ModelState& model) {
  std::map<std::string_view, std::map<std::string, std::int64_t>> bytes_by_dtype;
  for (const Input& input : model.saved.interface->inputs) {
    if (input.weight && input.placeholder) {
      const ir::TensorType& type = model.type_of(input);
      std::int64_t& bytes = bytes_by_dtype[name_of(type.dtype)][input.weight->stored];
      bytes = std::max(bytes, (type.numel() * size_of(type.dtype)).constant());
    }
  }
  Rows rows;
  for (const auto& [dtype, tensors] : bytes_by_dtype) {
    std::int64_t total = 0;
    for (const auto& [name, bytes] : tensors) {
      total += bytes;
    }
    rows.emplace_back(dtype, fmt::format("{} in {} tensor{}", describe_bytes(total), tensors.size(),
                                         tensors.size() == 1 ? "" : "s"));
  }
  return rows;
}

/// Includes the bodies of branches and loops, which may nest only a few deep.
void count_ops(const ir::Graph& graph, std::map<std::string, int>& counts) {
  for (const ir::Node& node : graph.nodes()) {
    if (node.kind == ir::Node::Kind::call) {
      ++counts[std::string(node.call.op->name)];
      for (const ir::Subgraph* body : node.call.subgraphs()) {
        count_ops(body->graph(), counts);
      }
    }
  }
}

Rows op_rows(const ir::Graph& graph) {
  std::map<std::string, int> counts;
  count_ops(graph, counts);
  Rows rows;
  for (const auto& [name, count] : counts) {
    rows.emplace_back(name, std::to_string(count));
  }
  return rows;
}

}  // namespace

std::string describe(const ModelState& model) {
  return section("inputs", input_rows(model)) + section("outputs", output_rows(model)) +
         section("guards", guard_rows(model)) + section("weights", weight_rows(model)) +
         section("ops", op_rows(model.saved.graph));
}

}  // namespace frit::frontend
