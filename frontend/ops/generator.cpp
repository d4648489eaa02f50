#include <frit/generator.h>
#include <frit/ops/factories.h>
#include <frit/ops/random.h>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/generator.h"
#include "ir/base/fail.h"

namespace frit {

Generator::Generator(std::uint64_t seed, Device device)
    : state_(full({}, frontend::state_after_seeding(seed), DType::i64, device)) {}

Generator::Generator(Tensor state) : state_(std::move(state)) {
  if (state_.dtype() != DType::i64 || state_.rank() != 0) {
    fail(Error::Kind::argument, "the state of a generator is one i64, got {}",
         to_string(frontend::type_of(state_)));
  }
}

void Generator::manual_seed(std::uint64_t seed) const {
  fill_(state_, frontend::state_after_seeding(seed));
}

Generator::Scope::Scope(const Generator& generator)
    : outer_(std::exchange(frontend::chosen_state(), &generator.state())) {}

Generator::Scope::~Scope() {
  frontend::chosen_state() = outer_;
}

Tensor rand(const Sizes& size, const Generator& generator, std::optional<DType> dtype) {
  return generator([&] { return rand(size, dtype, generator.state().device()); });
}

Tensor randn(const Sizes& size, const Generator& generator, std::optional<DType> dtype) {
  return generator([&] { return randn(size, dtype, generator.state().device()); });
}

Tensor randint(const Size& low, const Size& high, const Sizes& size, const Generator& generator,
               DType dtype) {
  return generator([&] { return randint(low, high, size, dtype, generator.state().device()); });
}

Tensor randperm(const Size& n, const Generator& generator, DType dtype) {
  return generator([&] { return randperm(n, dtype, generator.state().device()); });
}

}  // namespace frit
