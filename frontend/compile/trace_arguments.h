#pragma once

#include <frit/detail/leaves.h>

#include <functional>
#include <string>

#include "frontend/compile/signature.h"
#include "frontend/trace/trace.h"

namespace frit::frontend {

/// Makes the stand-ins for the arguments of a trace. The body may add further arguments as it runs:
/// state, such as an attribute that it turns out to read. Every call then passes that state after
/// its own arguments, in the order in which it was added.
class TraceArguments {
 public:
  TraceArguments(Trace& trace, Signature& signature, detail::Leaves examples,
                 const Dynamism& dynamism);

  /// What the body is given in place of the call's own arguments.
  [[nodiscard]] const detail::Leaves& stand_ins() const { return stand_ins_; }
  /// The values in the example call, with the state that has been added.
  [[nodiscard]] const detail::Leaves& examples() const { return examples_; }

  /// State is static until it differs from that of the same name in an earlier variant.
  Tensor add_tensor(std::string name, Tensor example);
  Scalar add_scalar(std::string name, Scalar example);

 private:
  Tensor tensor_stand_in(std::string name, std::size_t position);
  Scalar scalar_stand_in(std::string name, std::size_t position);

  Trace& trace_;
  Signature& signature_;
  const Dynamism& dynamism_;
  detail::Leaves examples_;
  detail::Leaves stand_ins_;
};

/// A body that may add state to its arguments.
using StatefulBody = std::function<detail::Leaves(TraceArguments& arguments)>;

/// The same body, as one that adds none. The result refers to it.
inline StatefulBody without_state(const detail::Body& body) {
  return [&body](TraceArguments& arguments) { return body(arguments.stand_ins()); };
}

}  // namespace frit::frontend
