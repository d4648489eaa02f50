#include "frontend/trace/nested.h"

#include <optional>
#include <utility>

#include "frontend/trace/trace.h"
#include "ir/sizes/guards.h"

namespace frit::frontend {

NestedGraph trace_nested(const NestedBody& body, std::span<const NestedParameter> parameters) {
  std::optional<ir::SymbolScope> own_scope;
  if (Trace::current() == nullptr) {
    own_scope.emplace();
  }
  NestedGraph nested;
  std::vector<InputSource> sources;
  {
    Trace trace;
    std::vector<Tensor> stand_ins;
    for (auto [type, device] : parameters) {
      const std::size_t position = stand_ins.size();
      type.offset = 0;
      stand_ins.push_back(trace.add_input(fmt::format("arg{}", position), type,
                                          {InputSource::Kind::tensor_argument, position}, device));
    }
    nested.graph = trace.finish(body(stand_ins));
    sources = trace.sources();
  }
  for (const InputSource& source : std::span(sources).subspan(parameters.size())) {
    const bool is_key = source.kind == InputSource::Kind::random_key;
    nested.captures.push_back(is_key ? Mode::current().random_key() : source.captured);
  }
  return nested;
}

}  // namespace frit::frontend
