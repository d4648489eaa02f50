#include "fuzz/difference.h"

#include <fmt/core.h>
#include <frit/gpu.h>

#include <algorithm>
#include <cmath>
#include <sstream>

namespace frit::fuzz {
namespace {

using Difference = std::optional<std::string>;

struct Outcome {
  Arguments arguments;
  Tensors results;
  std::optional<Error> error;
  bool is_refused = false;
};

Outcome outcome_of(const Function& function, const Call& call, Device device = {},
                   runtime::Allocator allocator = nullptr) {
  Outcome outcome{make_arguments(call, device), {}, {}};
  manual_seed(call.data_seed);
  try {
    const AllocatorScope scope(allocator);
    outcome.results = function(outcome.arguments.tensors, call.numbers);
    synchronize(device);
  } catch (const Error& error) {
    outcome.error = error;
  } catch (const Refusal&) {
    outcome.is_refused = true;
  }
  return outcome;
}

std::string type_of(const Tensor& tensor) {
  std::ostringstream text;
  text << tensor.dtype() << tensor.sizes();
  for (const std::string& name : tensor.names()) {
    text << (name.empty() ? "" : " " + name);
  }
  return text.str();
}

bool matches(double expected, double actual, double error) {
  if (std::isnan(expected)) {
    return std::isnan(actual);
  }
  if (error > 0 && std::isfinite(expected)) {
    return std::fabs(actual - expected) <= error;
  }
  return actual == expected && std::signbit(actual) == std::signbit(expected);
}

bool matches(std::int64_t expected, std::int64_t actual, double /*error*/) {
  return actual == expected;
}

template <class Element>
Difference compare_elements(const Tensor& eager, const Tensor& compiled, double error) {
  if (is_complex(eager.dtype())) {
    return compare_elements<double>(plain_view(eager), plain_view(compiled), error);
  }
  const std::vector<Element> expected = eager.to_vector<Element>();
  const std::vector<Element> actual = compiled.to_vector<Element>();
  for (std::size_t index = 0; index < expected.size(); ++index) {
    if (!matches(expected[index], actual[index], error)) {
      return fmt::format("element {} of {} is {}, not {} (bound {})", index, type_of(eager),
                         actual[index], expected[index], error);
    }
  }
  return std::nullopt;
}

Difference compare_tensors(const Tensor& eager, const Tensor& compiled, double error) {
  if (type_of(compiled) != type_of(eager)) {
    return fmt::format("the type is {}, not {}", type_of(compiled), type_of(eager));
  }
  const Tensor actual = compiled.to(Device());
  return is_inexact(eager.dtype()) ? compare_elements<double>(eager, actual, error)
                                   : compare_elements<std::int64_t>(eager, actual, error);
}

/// Where each element lies, in row-major order.
std::vector<std::intptr_t> addresses_of(const Tensor& tensor) {
  if (is_complex(tensor.dtype())) {
    return addresses_of(plain_view(tensor));
  }
  std::vector addresses{reinterpret_cast<std::intptr_t>(tensor.data())};
  for (std::int64_t axis = 0; axis < tensor.rank(); ++axis) {
    const std::int64_t size = tensor.size(axis);
    const std::int64_t step = tensor.strides()[axis] * size_of(tensor.dtype());
    std::vector<std::intptr_t> longer;
    for (const std::intptr_t address : addresses) {
      for (std::int64_t index = 0; index < size; ++index) {
        longer.push_back(address + index * step);
      }
    }
    addresses = std::move(longer);
  }
  return addresses;
}

/// For each element of the storages and then the results, the first that has the same address.
/// This is all that writes could show of aliasing, whatever the layouts. That a result overlaps
/// itself alone is a matter of its layout.
std::vector<std::size_t> sharing_in(const Outcome& outcome) {
  struct Element {
    std::intptr_t address;
    std::size_t number;
    std::size_t tensor;
  };
  std::vector<Element> elements;
  std::size_t tensors_seen = 0;
  for (const Tensors& tensors : {outcome.arguments.storages, outcome.results}) {
    for (const Tensor& tensor : tensors) {
      for (const std::intptr_t address : addresses_of(tensor)) {
        elements.push_back({address, elements.size(), tensors_seen});
      }
      ++tensors_seen;
    }
  }
  std::ranges::stable_sort(elements, {}, &Element::address);
  std::vector<std::size_t> sharing(elements.size());
  for (auto first = elements.begin(), end = first; first != elements.end(); first = end) {
    end = std::find_if(first, elements.end(),
                       [&](const Element& each) { return each.address != first->address; });
    const bool is_shared = first->tensor != std::prev(end)->tensor;
    for (auto element = first; element != end; ++element) {
      sharing[element->number] = is_shared ? first->number : element->number;
    }
  }
  return sharing;
}

/// The rest of a message may hold symbolic sizes, or another of several bad indices.
std::string op_named_in(const Error& error) {
  const std::string message = error.what();
  return message.substr(0, message.find(':'));
}

Difference compare_errors(const std::optional<Error>& eager, const std::optional<Error>& compiled) {
  if (eager && compiled && eager->kind() == compiled->kind() &&
      op_named_in(*eager) == op_named_in(*compiled)) {
    return std::nullopt;
  }
  // An op in place may have both of these faults, and a trace meets the one that is not in the
  // data.
  if (eager && compiled && eager->kind() == Error::Kind::index &&
      std::string_view(compiled->what()).starts_with("copy_: elements of the destination")) {
    return std::nullopt;
  }
  return fmt::format("eager raised {}, and compiled {}", eager ? eager->what() : "nothing",
                     compiled ? compiled->what() : "nothing");
}

Difference compare_outcomes(const Program& program, const Outcome& eager, const Outcome& compiled) {
  if (eager.error || compiled.error) {
    return compare_errors(eager.error, compiled.error);
  }
  if (compiled.results.size() != eager.results.size()) {
    return fmt::format("there are {} results", compiled.results.size());
  }
  for (std::size_t index = 0; index < eager.results.size(); ++index) {
    const Slot slot = program.outputs[index];
    if (const Difference found =
            compare_tensors(eager.results[index], compiled.results[index], program.errors[slot])) {
      return fmt::format("result t{}: {}", slot, *found);
    }
  }
  const Tensors& storages = eager.arguments.storages;
  for (std::size_t index = 0; index < storages.size(); ++index) {
    if (const Difference found =
            compare_tensors(storages[index], compiled.arguments.storages[index], 0)) {
      return fmt::format("storage {}: {}", index, *found);
    }
  }
  if (sharing_in(compiled) != sharing_in(eager)) {
    return "the results share memory differently";
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_difference(const Program& program, const Function& candidate,
                                           Device device) {
  // Comparing after the last call also shows a result that a later call overwrites.
  std::vector<Outcome> outcomes;
  outcomes.reserve(program.calls.size());
  for (const Call& call : program.calls) {
    outcomes.push_back(outcome_of(candidate, call, device, guarding_allocator(call.edge)));
  }
  for (std::size_t index = 0; index < outcomes.size(); ++index) {
    if (outcomes[index].is_refused) {
      continue;
    }
    const Outcome eager =
        outcome_of(std::bind_front(&Program::results, &program), program.calls[index]);
    if (const Difference found = compare_outcomes(program, eager, outcomes[index])) {
      return fmt::format("call {}: {}", index, *found);
    }
  }
  return std::nullopt;
}

}  // namespace frit::fuzz
