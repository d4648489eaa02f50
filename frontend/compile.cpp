#include <frit/compile.h>

#include <algorithm>
#include <utility>

#include "frontend/access.h"
#include "frontend/dispatch.h"
#include "frontend/dump.h"
#include "frontend/variant_cache.h"
#include "ir/fail.h"

namespace frit::detail {
namespace {

std::string example_text(ir::TensorType type) {
  std::ranges::transform(type.sizes, type.sizes.begin(), ir::example_of);
  return to_string(type);
}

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

}  // namespace

Function::Function(Options options)
    : cache_(std::make_shared<frontend::VariantCache>(std::move(options))) {}

frontend::VariantCache& Function::cache() const {
  if (cache_ == nullptr) {
    fail(Error::Kind::argument, "this frit::Compiled holds no function");
  }
  return *cache_;
}

Leaves Function::call(const Body& body, const Leaves& arguments) const {
  return cache().call(body, arguments);
}

void Function::call_into(const Body& body, Leaves arguments, const Leaves& results) const {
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
    store_results(body(given), destinations);
    return Leaves{};
  };
  cache().call(storing_body, arguments, count);
}

void Function::prepare(const Body& body, const Leaves& arguments) const {
  cache().prepare(body, arguments);
}

std::string Function::dump(std::string_view stage) const {
  return frontend::dump_stage(cache(), stage);
}

Stats Function::stats() const {
  return cache().stats();
}

void Function::reset() const {
  cache().reset();
}

}  // namespace frit::detail
