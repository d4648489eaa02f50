// Branches and loops in the modes that run their ops at once.

#include "frontend/dispatch/control_flow.h"

#include <algorithm>
#include <utility>

#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/dispatch/generator.h"
#include "frontend/dispatch/mode.h"
#include "ir/types/layout.h"
#include "runtime/core/interrupts.h"

namespace frit::frontend {
namespace {

Tensor empty_tensor(const ir::TensorType& type, Device device) {
  const DefaultDevice scope(device);
  const Tensor made = dispatch_call(ir::make_call<Tensor>("empty", type.sizes, type.dtype)).front();
  return type.names.empty() ? made : made.with_names(type.names);
}

Tensors copies_of(std::span<const Tensor> tensors) {
  Tensors copies(tensors.size());
  std::ranges::transform(tensors, copies.begin(), contiguous_copy);
  return copies;
}

/// Gives each tensor that the body returned memory of its own, unless the loop owned it already.
Tensors next_carry(Tensors owned, std::span<const Tensor> returned) {
  Tensors carry;
  for (const Tensor& tensor : returned) {
    const auto same = std::ranges::find_if(owned, [&](const Tensor& each) {
      return each.defined() && &state_of(each) == &state_of(tensor);
    });
    carry.push_back(same != owned.end() ? std::exchange(*same, {}) : contiguous_copy(tensor));
  }
  return carry;
}

Tensors run(const Cond& cond, IterationKeys& /*keys*/) {
  const bool is_true = cond.pred.item<bool>();
  return copies_of((is_true ? cond.if_true : cond.if_false)({}));
}

Tensors run(const While& loop, IterationKeys& keys) {
  Tensors carry = copies_of(loop.carry);
  runtime::InterruptPoll poll;
  for (std::int64_t index = 1; loop.keep_going(carry).front().item<bool>(); ++index) {
    const Tensors returned = loop.body(carry);
    carry = next_carry(std::move(carry), returned);
    keys.begin(index);
    poll.between_steps();
  }
  return carry;
}

/// The ys of a counted loop, which are allocated once the first iteration has shown their types.
class Stacks {
 public:
  explicit Stacks(std::int64_t count) : count_(count) {}

  void store(std::int64_t index, std::span<const Tensor> rows) {
    if (!row_types_) {
      allocate(rows);
    }
    check_same_types({"scan", "output", "in one iteration", "in another"}, *row_types_, rows);
    for (std::size_t each = 0; each < rows.size(); ++each) {
      dispatch("copy_", dispatch("select", stacks_[each], Dim(0), index), rows[each]);
    }
  }

  [[nodiscard]] const Tensors& tensors() const { return stacks_; }

 private:
  void allocate(std::span<const Tensor> rows) {
    row_types_ = types_of(rows);
    for (const Tensor& row : rows) {
      ir::TensorType type = type_of(row);
      type.sizes.insert(type.sizes.begin(), count_);
      type.names.insert(type.names.begin(), type.names.empty() ? 0 : 1, "");
      stacks_.push_back(empty_tensor(type, row.device()));
    }
  }

  std::int64_t count_;
  std::optional<std::vector<ir::TensorType>> row_types_;
  Tensors stacks_;
};

Tensors run(const For& loop, IterationKeys& keys) {
  const std::int64_t count = loop.count;
  Tensors carry = copies_of(loop.carry);
  Stacks ys(count);
  runtime::InterruptPoll poll;
  for (std::int64_t done = 0; done < count; ++done) {
    const std::int64_t index = loop.reverse ? count - 1 - done : done;
    keys.begin(index);
    Tensors parameters = carry;
    parameters.insert(parameters.begin(), contiguous_copy(number_of(index)));
    for (const Tensor& x : loop.xs) {
      parameters.push_back(contiguous_copy(dispatch("select", x, Dim(0), index)));
    }
    const Tensors returned = loop.body(parameters);
    ys.store(index, std::span(returned).subspan(carry.size()));
    carry = next_carry(std::move(carry), std::span(returned).first(loop.carry.size()));
    poll.between_steps();
  }
  carry.insert(carry.end(), ys.tensors().begin(), ys.tensors().end());
  return carry;
}

/// With example values for symbolic sizes, so that a trace and eager give the same words.
std::string describe(const ir::TensorType& type) {
  return fmt::format("{}{}", name_of(type.dtype), ir::example_text(type.sizes));
}

}  // namespace

Tensors Mode::control_flow(const ControlFlow& flow) {
  IterationKeys keys(flow.takes_key ? next_key(KeyStream::flows) : 0);
  return std::visit([&keys](const auto& kind) { return run(kind, keys); },
                    static_cast<const ControlFlow::variant&>(flow));
}

Tensor contiguous_copy(const Tensor& tensor) {
  const Tensor copy = empty_tensor(type_of(tensor), tensor.device());
  dispatch("copy_", copy, tensor);
  return copy;
}

std::vector<ir::TensorType> types_of(std::span<const Tensor> tensors) {
  std::vector<ir::TensorType> types(tensors.size());
  std::ranges::transform(tensors, types.begin(), type_of);
  return types;
}

void check_same_types(const Comparison& words, std::span<const ir::TensorType> first,
                      std::span<const Tensor> second) {
  if (first.size() != second.size()) {
    fail(Error::Kind::argument, "{}: the {} has {} tensors {}, but {} {}", words.function,
         words.item, first.size(), words.in_first, second.size(), words.in_second);
  }
  for (std::size_t index = 0; index < first.size(); ++index) {
    const ir::TensorType type = type_of(second[index]);
    const bool is_same_dtype = type.dtype == first[index].dtype;
    if (!is_same_dtype || !std::ranges::equal(type.sizes, first[index].sizes, ir::guard_equal)) {
      fail(is_same_dtype ? Error::Kind::shape : Error::Kind::dtype,
           "{}: tensor {} of the {} is {} {}, but {} {}", words.function, index, words.item,
           describe(first[index]), words.in_first, describe(type), words.in_second);
    }
  }
}

}  // namespace frit::frontend
