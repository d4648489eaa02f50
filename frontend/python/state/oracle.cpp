#include "frontend/python/state/oracle.h"

#include <frit/frit.h>
#include <nanobind/stl/string.h>

#include <algorithm>

#include "frontend/compare/compare.h"
#include "frontend/dispatch/access.h"
#include "frontend/dispatch/sandbox.h"
#include "frontend/python/gil.h"
#include "frontend/python/state/imports.h"

namespace frit::python {
namespace {

using detail::Leaves;
using frontend::Sandbox;

/// The variant's results, with the numbers that this call gives and a marker for each tensor: one
/// whose only size is its position.
Leaves marked_results(const frontend::VariantCache::Match& match) {
  Leaves results = match.variant->plain_results(match.symbols);
  for (std::size_t at = 0; at < match.variant->traced.graph.outputs().size(); ++at) {
    results.tensors.push_back(Tensor::meta({at}));
  }
  return results;
}

/// The tensors of which each side of the comparison has a copy.
nb::list copied_tensors(const frontend::Variant& variant, const Leaves& arguments) {
  nb::list tensors;
  for (std::size_t input = 0; input < variant.sources.size(); ++input) {
    const frontend::InputSource& source = variant.sources[input];
    const bool is_copied = source.argument < variant.signature.own_tensors() ||
                           std::ranges::count(variant.written_inputs, input) > 0;
    if (source.kind == frontend::InputSource::Kind::tensor_argument && is_copied) {
      tensors.append(wrap_tensor(arguments.tensors[source.argument]));
    }
  }
  return tensors;
}

}  // namespace

Report compare_with_oracle(const frontend::VariantCache::Match& match, const Leaves& arguments,
                           const MirroredResults& mirrored,
                           const std::function<nb::object(const Leaves&)>& outline_of,
                           nb::handle oracle, const Tolerance& tolerance, int threads) {
  const Leaves marked = marked_results(match);
  oracle.attr("expect")(copied_tensors(*match.variant, arguments),
                        nb::cpp_function([&] { return outline_of(marked); }));

  // NumPy and PyTorch know of no sandbox. With them the function runs on the real memory, in a
  // sandbox that copies nothing, and the oracle then moves what was written to the copies.
  std::optional<Sandbox> in_place;
  const auto run_plain = [&](const Leaves& /*arguments*/) {
    const GilHolder gil;
    try {
      std::optional<Sandbox::Entered> entered;
      if (nb::cast<bool>(oracle.attr("needs_real_memory"))) {
        const std::span<const runtime::Array> none;
        entered.emplace(in_place.emplace(none, none, *frontend::Mode::current().generator(),
                                         Sandbox::Place::same_device));
      }
      const nb::object tensors = oracle.attr("run")();
      entered.reset();
      oracle.attr("repeat_writes")();
      Leaves results{.scalars = marked.scalars, .structure = marked.structure};
      for (const nb::handle tensor : tensors) {
        results.tensors.push_back(real_tensor(tensor));
      }
      for (const std::size_t position : mirrored.copies) {
        results.tensors[position] = clone(results.tensors.at(position));
      }
      return results;
    } catch (const nb::python_error& error) {
      rethrow_as_error(error);
      throw;
    }
  };
  Report report = without_gil([&] {
    return frontend::compare_variant([&] { return match; }, run_plain, arguments, tolerance,
                                     threads, frontend::default_search_seconds, mirrored.hidden);
  });
  for (Report::Row& row : report.rows) {
    row.name = nb::cast<std::string>(oracle.attr("rename")(row.name));
  }
  return report;
}

}  // namespace frit::python
