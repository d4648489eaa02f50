#pragma once

#include <map>
#include <string>

#include "passes/decompositions/value.h"
#include "passes/pipeline.h"

namespace frit::passes {

inline ir::TensorType floats_of(ir::Shape sizes) {
  return ir::TensorType::contiguous(DType::f32, std::move(sizes));
}

inline std::size_t occurrences(std::string_view text, std::string_view part) {
  std::size_t count = 0;
  for (auto at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) {
    ++count;
  }
  return count;
}

/// What the passes make of one function.
struct Forms {
  std::string stages;
  std::string groups;
  std::string kernels;
  ir::Program program;
  std::string loops;
};

/// Traces `function` on placeholders of these types, and runs the passes for `target`.
Forms forms_for(const ir::Target& target, const auto& function, const auto&... types) {
  ir::Graph graph;
  Builder builder(graph, Builder::Mode::record);
  // Braces keep the placeholders in order.
  const std::array inputs{builder.placeholder("x", types)...};
  graph.add_output({std::apply(function, inputs).id()});
  std::map<std::string_view, std::string> texts;
  const auto keep = [&](std::string_view pass, const PassText& text) {
    texts[pass] = text ? text() : "";
  };
  const ir::Program program = run_pipeline(graph, target, keep).program;
  return {texts.at("lower"), texts.at("fuse"), texts.at("form_kernels"), program,
          to_string(program)};
}

/// The same for the default target, which has vectors of 256 bits.
Forms forms_of(const auto& function, const auto&... types) {
  return forms_for(ir::Target(), function, types...);
}

}  // namespace frit::passes
