// The methods of a compiled C++ function, which bring the other folders together.

#include <frit/compile.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "frontend/compile/variant_cache.h"
#include "frontend/dispatch/access.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/mode.h"
#include "frontend/explain/page.h"
#include "frontend/live/calls.h"
#include "ir/base/fail.h"
#include "ir/types/layout.h"

namespace frit::detail {
namespace {

void store_results(const Leaves& results, const Leaves& destinations) {
  if (results.tensors.size() != destinations.tensors.size()) {
    fail(Error::Kind::argument, "into: the function returns {} tensors, but {} were given for them",
         results.tensors.size(), destinations.tensors.size());
  }
  for (std::size_t index = 0; index < results.tensors.size(); ++index) {
    const ir::TensorType from = frontend::type_of(results.tensors[index]);
    const ir::TensorType into = frontend::type_of(destinations.tensors[index]);
    if (from.dtype != into.dtype || !std::ranges::equal(from.sizes, into.sizes, ir::guard_equal)) {
      fail(from.dtype != into.dtype ? Error::Kind::dtype : Error::Kind::shape,
           "into: result {} is {}, but the tensor given for it is {}", index, example_text(from),
           example_text(into));
    }
  }
  // A result may be a view of another's destination, so all are read before any is written.
  std::vector<Tensor> values = results.tensors;
  if (values.size() > 1) {
    for (Tensor& value : values) {
      value = frontend::dispatch("clone", value);
    }
  }
  for (std::size_t index = 0; index < values.size(); ++index) {
    frontend::dispatch("copy_", destinations.tensors[index], values[index]);
  }
}

/// Whether it is the same number for the same reason. It records no guard.
bool are_identical(const Scalar& left, const Scalar& right) {
  const Size& first = Access::integer(left);
  const Size& second = Access::integer(right);
  return left.kind() == right.kind() && Access::traced(left) == Access::traced(right) &&
         std::bit_cast<std::uint64_t>(Access::real(left)) ==
             std::bit_cast<std::uint64_t>(Access::real(right)) &&
         frontend::sym_int_of(first) == frontend::sym_int_of(second);
}

Leaves call_with(const Function& function, const Body& body, const Leaves& arguments,
                 std::size_t destinations) {
  if (!function.liveness().is_live || frontend::inlines_calls()) {
    return function.cache().call(body, arguments, destinations);
  }
  return frontend::live::call(function, body, arguments, destinations);
}

}  // namespace

bool have_same_tensors(const Leaves& left, const Leaves& right, std::size_t first,
                       std::size_t end) {
  const auto is_same = [](const Tensor& one, const Tensor& other) {
    return Access::state(one) == Access::state(other);
  };
  return std::equal(left.tensors.begin() + first, left.tensors.begin() + end,
                    right.tensors.begin() + first, is_same);
}

bool are_same(const Leaves& left, const Leaves& right) {
  return left.structure == right.structure && left.tensors.size() == right.tensors.size() &&
         have_same_tensors(left, right, 0, left.tensors.size()) &&
         std::ranges::equal(left.scalars, right.scalars, are_identical);
}

Function::Function(Options options, Liveness liveness)
    : cache_(std::make_shared<frontend::VariantCache>(std::move(options))), liveness_(liveness) {}

frontend::VariantCache& Function::cache() const {
  if (cache_ == nullptr) {
    fail(Error::Kind::argument, "this frit::Compiled holds no function");
  }
  return *cache_;
}

Leaves Function::call(const Body& body, const Leaves& arguments) const {
  return call_with(*this, body, arguments, 0);
}

Leaves Function::call_into(const Body& body, Leaves arguments, const Leaves& results) const {
  // The destinations become more arguments, which the function writes. Its kernels then store
  // straight into them.
  const std::size_t count = results.tensors.size();
  arguments.tensors.insert(arguments.tensors.end(), results.tensors.begin(), results.tensors.end());
  flatten(count, arguments);
  const Body storing_body = [&body, count](Leaves given) {
    const auto first = given.tensors.end() - static_cast<std::ptrdiff_t>(count);
    const Leaves destinations{{first, given.tensors.end()}};
    given.tensors.erase(first, given.tensors.end());
    given.structure.resize(given.structure.size() - sizeof(count));
    Leaves results = body(given);
    const std::size_t returned = results.assigned_from.value_or(results.tensors.size());
    store_results({{results.tensors.begin(), results.tensors.begin() + returned}}, destinations);
    if (!results.assigned_from) {
      return Leaves{};
    }
    // The parameters that it assigned still have to reach the caller.
    std::ranges::copy(destinations.tensors, results.tensors.begin());
    return results;
  };
  return call_with(*this, storing_body, arguments, count);
}

void Function::prepare(const Body& body, const Leaves& arguments) const {
  frontend::live::prepare(*this, body, arguments);
}

std::string Function::dump(std::string_view stage) const {
  return frontend::dump_stage(cache(), stage);
}

std::string Function::dump(const Body& body, std::string_view stage) const {
  using frontend::live::Assignments;
  return stage == "json"
             ? frontend::live::traced_once(*this, body, Assignments::allowed).dump(stage)
             : dump(stage);
}

Function Function::standalone(const Body& body) const {
  return frontend::live::traced_once(*this, body, frontend::live::Assignments::refused);
}

Stats Function::stats() const {
  return cache().stats();
}

void Function::reset() const {
  cache().reset();
}

}  // namespace frit::detail
