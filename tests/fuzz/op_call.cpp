#include "fuzz/op_call.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "frontend/dispatch/dispatch.h"
#include "fuzz/bounds.h"

namespace frit::fuzz {
namespace {

using Args = const Operands&;
using Axis = std::int64_t;
using Kind = ir::Parameter::Kind;
using Rule = OpCall::Rule;

constexpr std::size_t max_results = 40;

/// The elements in the broadcast of two tensors, or none if they do not broadcast.
std::optional<std::int64_t> broadcast_elements(const Tensor& left, const Tensor& right) {
  std::int64_t elements = 1;
  for (Axis axis = -1; axis >= -std::max(left.rank(), right.rank()); --axis) {
    const std::int64_t first = -axis <= left.rank() ? left.size(axis) : Size(1);
    const std::int64_t second = -axis <= right.rank() ? right.size(axis) : Size(1);
    if (first != second && first != 1 && second != 1) {
      return std::nullopt;
    }
    elements *= first == 1 ? second : first;
  }
  return elements;
}

Rule constant(const OpCall::Value& value) {
  return [value](Args) { return value; };
}

Size size_along(const Tensor& x, Axis axis) {
  return x.rank() == 0 ? Size(1) : x.size(axis);
}

double draw_real(Random& random, const std::string& name) {
  if (name == "p" || name == "ord") {
    return random.among<double>({0, 0.5, 1, 2, 3, INFINITY, -INFINITY});
  }
  if (name == "eps" || name == "label_smoothing") {
    return random.among({0.001, 0.25});
  }
  return random.among<double>({-1, 0, 0.1, 0.5, 1, 2, 3});
}

std::string draw_text(Random& random, const std::string& name, std::int64_t rank) {
  static const std::map<std::string, std::vector<std::string>> choices = {
      {"approximate", {"none", "tanh"}},
      {"message", {"require: it does not hold"}},
      {"mode", {"constant", "reflect", "replicate", "circular"}},
      {"reduce", {"sum", "prod", "mean", "amax", "amin", "add", "multiply"}},
      {"reduction", {"none", "sum", "mean"}},
      {"rounding_mode", {"trunc", "floor"}},
      {"side", {"left", "right"}},
  };
  if (name == "names") {
    return std::string("e,d,c,b,a").substr(std::clamp<std::int64_t>(10 - 2 * rank, 0, 9));
  }
  return random.among(choices.at(name));
}

/// Sizes with the tensor's number of elements, or to which it broadcasts.
Sizes reshaped(const Tensor& x, std::int64_t form) {
  Sizes sizes = x.sizes();
  switch (form) {
    case 0:
      return {x.numel()};
    case 1:
      return {size_along(x, 0), -1};
    case 2:
      return {-1, size_along(x, -1)};
    case 3:
      return {sizes.rbegin(), sizes.rend()};
    case 4:
    case 5:
      sizes.insert(sizes.begin(), form == 4 ? 1 : 3);
      return sizes;
    default:
      return sizes;
  }
}

Tensors dispatch_by(ir::Op op, const std::vector<Rule>& rules, Args x) {
  frontend::CallBuilder call(op);
  for (const Rule& rule : rules) {
    std::visit([&](const auto& given) { call.push(given); }, rule(x));
  }
  Tensors results = call.dispatch();
  if (results.empty()) {
    throw Error(Error::Kind::shape, op->name + ": there is no result to go on with");
  }
  if (results.size() > max_results) {
    throw Draft::Unsuitable{};
  }
  return results;
}

}  // namespace

bool broadcast(const Tensor& left, const Tensor& right) {
  return broadcast_elements(left, right).value_or(max_elements + 1) <= max_elements;
}

bool fits_into(const Tensor& target, const Tensor& source) {
  return source.rank() <= target.rank() && broadcast_elements(target, source) == target.numel();
}

OpCall::OpCall(Draft& draft, std::string_view op, Slot first)
    : draft_(draft),
      random_(draft.random()),
      op_(ir::op_named(op)),
      operands_{first},
      axis_(draft.pick_axis(first)),
      list_length_(random_.among<std::int64_t>({1, 1, 2, draft.rank(first)})) {}

std::size_t OpCall::operand(Slot slot) {
  operands_.push_back(slot);
  return operands_.size() - 1;
}

Rule OpCall::read(Slot slot) {
  return [position = operand(slot)](Args x) { return x[position]; };
}

OpCall& OpCall::tensor(const std::string& name, Slot slot) {
  return derived(name, read(slot));
}

OpCall& OpCall::value(const std::string& name, const Value& value) {
  return derived(name, constant(value));
}

OpCall& OpCall::derived(const std::string& name, Rule rule) {
  given_[name] = std::move(rule);
  return *this;
}

OpCall& OpCall::result(std::size_t index) {
  result_ = index;
  return *this;
}

OpCall& OpCall::without_negative_zero() {
  drops_negative_zero_ = true;
  return *this;
}

Rule OpCall::draw_tensor(const Parameter& parameter) {
  const Slot first = operands_.front();
  const bool is_mask = parameter.name == "mask" || parameter.name == "condition";
  if (!is_mask && !std::exchange(has_first_tensor_, true)) {
    return [](Args x) { return x[0]; };
  }
  const Slot other = draft_.pick_with(first, broadcast);
  if (is_mask && draft_.dtype(other) != DType::boolean) {
    const int limit = random_.among({0, 0, 2, -9});
    return read(draft_.keep({"gt", {other}, [=](Args x) { return x[0] > limit; }, bounds::exact}));
  }
  return read(!is_mask && random_.one_in(3) ? draft_.keep_as(other, draft_.dtype(first)) : other);
}

Rule OpCall::draw_tensors() {
  std::vector<std::size_t> positions{0};
  for (std::int64_t left = random_.among({0, 1, 1, 1, 2, 2, 4}); left > 0; --left) {
    const Slot other = draft_.pick_with(
        operands_.front(), [](const Tensor& x, const Tensor& y) { return x.rank() == y.rank(); });
    positions.insert(random_.one_in(2) ? positions.begin() : positions.end(), operand(other));
  }
  return [=](Args x) {
    Tensors tensors;
    for (const std::size_t position : positions) {
      tensors.push_back(x[position]);
    }
    return tensors;
  };
}

Rule OpCall::draw_operand(const Parameter& parameter) {
  const bool is_setting = parameter.keyword_only || parameter.name.ends_with("value");
  const bool is_leading = &parameter == &op_->parameters.front();
  const bool is_tensor =
      is_setting ? has_first_tensor_ && random_.one_in(8) : !random_.one_in(is_leading ? 8 : 3);
  return is_tensor || (!is_setting && !is_leading && !has_first_tensor_) ? draw_tensor(parameter)
                                                                         : draw_number();
}

Rule OpCall::draw_number() {
  if (random_.one_in(4)) {
    return [](Args x) { return x.number; };
  }
  if (random_.one_in(2)) {
    return [integer = draw_integer()](Args x) { return Scalar(integer(x)); };
  }
  return constant(random_.one_in(4) ? random_.among<Scalar>({true, 200, -0.0, INFINITY, NAN})
                                    : random_.among<Scalar>({0.0, 1.0, 0.5, 0.1, 2.0, -2.5}));
}

std::function<Size(Args)> OpCall::draw_integer() {
  const std::int64_t literal = random_.among({-3, -2, -1, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 9});
  return [literal, axis = axis_, form = random_.between(0, 11)](Args x) -> Size {
    switch (form) {
      case 0:
        return x.count;
      case 1:
        return size_along(x[0], axis);
      case 2:
        return size_along(x[0], axis) / 2;
      case 3:
        return size_along(x[0], axis) - 1;
      default:
        return literal;
    }
  };
}

Rule OpCall::draw_integers(const std::string& name) {
  if (name == "size" || name == "shape") {
    return [form = random_.between(0, 7)](Args x) { return reshaped(x[0], form); };
  }
  if (name == "sizes") {
    const std::int64_t part = random_.between(1, 4);
    return constant(random_.one_in(2) ? Sizes{part, -1} : Sizes{-1, part});
  }
  if (name == "split_sizes") {
    return [axis = axis_](Args x) {
      const Size size = size_along(x[0], axis);
      return Sizes{size / 3, size / 2, size - size / 3 - size / 2};
    };
  }
  std::vector<std::function<Size(Args)>> items(list_length_ * (name == "pad" ? 2 : 1));
  std::ranges::generate(items, [this] { return draw_integer(); });
  return [items](Args x) {
    Sizes sizes;
    for (const auto& item : items) {
      sizes.push_back(item(x));
    }
    return sizes;
  };
}

Rule OpCall::draw_axes() {
  const std::int64_t rank = draft_.rank(operands_.front());
  Integers axes = random_.permutation(rank);
  axes.resize(std::min(list_length_, rank));
  for (Axis& axis : axes) {
    axis -= random_.one_in(3) ? rank : 0;
  }
  return constant(Sizes(axes));
}

Rule OpCall::draw(const Parameter& parameter) {
  if (parameter.accepts_none && random_.one_in(parameter.keyword_only ? 2 : 4)) {
    return constant(std::nullopt);
  }
  switch (parameter.kind) {
    case Kind::tensor:
      return draw_tensor(parameter);
    case Kind::tensors:
      return draw_tensors();
    case Kind::operand:
      return draw_operand(parameter);
    case Kind::integer:
      return [integer = draw_integer()](Args x) { return Scalar(integer(x)); };
    case Kind::integers:
      return draw_integers(parameter.name);
    case Kind::axis:
      return constant(
          Scalar(std::exchange(has_first_axis_, true) ? draft_.pick_axis(operands_[0]) : axis_));
    case Kind::axes:
      return draw_axes();
    case Kind::real:
      return constant(Scalar(parameter.default_value && !parameter.accepts_none && random_.one_in(2)
                                 ? std::get<double>(*parameter.default_value)
                                 : draw_real(random_, parameter.name)));
    case Kind::literal:
      return draw_number();
    case Kind::boolean:
      return constant(Scalar(random_.one_in(2)));
    case Kind::dtype:
      return constant(random_.among(dtypes));
    case Kind::text:
      return constant(draw_text(random_, parameter.name, draft_.rank(operands_[0])));
    case Kind::graph:
      break;
  }
  throw Draft::Unsuitable{};
}

Step OpCall::step(ErrorBound bound) {
  const ir::OpTraits& traits = op_->traits;
  std::vector<Rule> rules;
  // The front end gives a random op its first argument.
  for (const Parameter& parameter : std::span(op_->parameters).subspan(traits.random ? 1 : 0)) {
    const auto given = given_.find(parameter.name);
    rules.push_back(given != given_.end() ? given->second : draw(parameter));
  }
  // The other bounds read the first operand, which would have changed by then.
  const bool is_in_place =
      traits.has_in_place_form && random_.one_in(4) &&
      (bound == bounds::exact || bound == bounds::exact_if_real || bound == bounds::multiplied);
  const auto step_for = [&](std::size_t index) {
    const auto apply = [=, op = op_, adds_zero = drops_negative_zero_](Args x) {
      const Tensors results = dispatch_by(op, rules, x);
      Tensor result = results[index % results.size()];
      result = adds_zero && is_floating(result.dtype()) ? result + 0 : result;
      return is_in_place ? frontend::write_in_place(op->name, x[0], result) : result;
    };
    return Step{.name = op_->name + (is_in_place ? "_" : ""),
                .operands = operands_,
                .apply = apply,
                .bound = bound,
                .writes = is_in_place || traits.writes,
                .draws = traits.random};
  };
  const std::size_t index = result_.value_or(random_.between(0, 5));
  if (!result_ && (op_->returns_list || !op_->result_names.empty()) && random_.one_in(3)) {
    draft_.keep(step_for(index + 1));
  }
  return step_for(index);
}

}  // namespace frit::fuzz
