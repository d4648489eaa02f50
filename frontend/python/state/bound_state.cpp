#include "frontend/python/state/bound_state.h"

#include <algorithm>
#include <span>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/dispatch.h"
#include "ir/format/interface.h"

namespace frit::python {
namespace {

using frontend::InputSource;
using frontend::Variant;

void capture_state(Variant& variant, const detail::Leaves& arguments) {
  const frontend::Signature& signature = variant.signature;
  for (InputSource& source : variant.sources) {
    using enum InputSource::Kind;
    if (source.kind == tensor_argument && source.argument >= signature.own_tensors()) {
      source = {.kind = captured, .captured = arguments.tensors[source.argument]};
    } else if (source.kind == float_argument && source.argument >= signature.own_scalars()) {
      source = {.kind = captured,
                .captured = frontend::number_of(arguments.scalars[source.argument])};
    }
  }
}

/// Moves the state behind the call's own arguments. An integer has no placeholder and needs no
/// input, since its symbol keeps the value of the example.
void make_weights(Variant& variant) {
  const frontend::Signature& signature = variant.signature;
  ir::Interface interface = *variant.traced.interface;
  const std::vector<ir::Interface::Input> all = std::exchange(interface.inputs, {});
  const auto is_own = [&](std::size_t at) {
    const std::size_t tensors = signature.tensors.size();
    return at < tensors ? at < signature.own_tensors() : at - tensors < signature.own_scalars();
  };
  std::vector<ir::Interface::Input> rest;
  for (std::size_t at = 0; at < all.size(); ++at) {
    const ir::Interface::Input& input = all[at];
    if (is_own(at)) {
      interface.inputs.push_back(input);
    } else if (input.is_random_key) {
      rest.push_back(input);
    } else if (input.placeholder) {
      // The names of the user's variables are source text.
      const std::string name = fmt::format("captured{}", rest.size());
      ir::Graph& graph = variant.traced.graph;
      graph.set_name(graph.inputs()[*input.placeholder].node, name);
      rest.push_back({.name = name, .placeholder = input.placeholder, .weight = {{name}}});
    }
  }
  interface.inputs.insert(interface.inputs.end(), rest.begin(), rest.end());
  variant.traced.interface = std::make_shared<ir::Interface>(std::move(interface));
}

}  // namespace

std::shared_ptr<const Variant> with_state_bound(const frontend::VariantCache::Match& match,
                                                const detail::Leaves& arguments) {
  const Variant& whole = *match.variant;
  const auto bound = std::make_shared<Variant>();
  bound->signature = whole.signature;
  bound->guards = whole.guards;
  bound->sources = whole.sources;
  bound->traced = whole.traced;
  bound->result_scalars = whole.result_scalars;
  bound->result_structure = whole.result_structure;
  bound->device = whole.device;
  capture_state(*bound, arguments);
  make_weights(*bound);
  for (std::size_t symbol = 0; symbol < match.symbols.size(); ++symbol) {
    if (!std::ranges::binary_search(whole.bound_symbols, static_cast<int>(symbol))) {
      bound->traced.symbols[symbol].example = match.symbols[symbol];
    }
  }
  frontend::Signature& signature = bound->signature;
  signature.tensors.resize(signature.own_tensors());
  signature.scalars.resize(signature.own_scalars());
  signature.state_tensors.clear();
  signature.state_scalars.clear();
  return bound;
}

}  // namespace frit::python
