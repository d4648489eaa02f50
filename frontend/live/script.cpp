#include "frontend/live/script.h"

#include <algorithm>
#include <bit>
#include <span>

#include "frontend/dispatch/access.h"

namespace frit::frontend::live {
namespace {

std::string_view op_name(Word word) {
  const auto op = std::bit_cast<ir::Op>(word);
  return op == nullptr ? "a random draw" : std::string_view(op->name);
}

/// `now` and `before` are the words from the first step that differs on.
std::string describe_departure(std::span<const Word> now, std::span<const Word> before) {
  if (before.empty()) {
    return fmt::format("the function went on to {} where it had ended before", op_name(now[0]));
  }
  if (now.empty()) {
    return fmt::format("the function ended where it had gone on to {} before", op_name(before[0]));
  }
  if (now[0] != before[0]) {
    return fmt::format("the function called {} where it had called {} before", op_name(now[0]),
                       op_name(before[0]));
  }
  return fmt::format("the function gave {} other tensors or settings than before", op_name(now[0]));
}

std::string text_of(Word value, bool is_float) {
  return is_float ? fmt::format("{}", std::bit_cast<double>(value)) : fmt::format("{}", value);
}

}  // namespace

bool Follower::advance(bool is_complete, std::string* reason) {
  bool agrees = script_ != nullptr;
  for (; agrees && steps_ < tape_.steps.size(); ++steps_) {
    agrees = check_step(reason);
  }
  if (!agrees || (is_complete && !check_end(reason))) {
    drop();
  }
  return script_ != nullptr;
}

bool Follower::follow(const std::shared_ptr<const Variant>& variant, bool is_complete,
                      std::string* reason) {
  drop();
  const Signature& signature = variant->signature;
  const detail::Leaves& arguments = tape_.arguments;
  match_.symbols.resize(variant->traced.symbols.size());
  if (variant->script == nullptr ||
      !signature.match_first(arguments, tape_.own_tensors, match_.symbols, reason)) {
    return false;
  }
  match_.variant = variant;
  script_ = variant->script.get();
  if (!check_guards(script_->own_guards, reason)) {
    drop();
  }
  return advance(is_complete, reason);
}

bool Follower::search(VariantCache::Variants variants, bool is_complete) {
  return std::ranges::any_of(variants,
                             [&](const auto& variant) { return follow(variant, is_complete); });
}

void Follower::drop() {
  script_ = nullptr;
  match_.variant = nullptr;
  steps_ = 0;
  guards_ = 0;
  auto& scalars = tape_.arguments.scalars;
  scalars.erase(scalars.begin() + std::min(tape_.own_scalars, scalars.size()), scalars.end());
}

bool Follower::check_step(std::string* reason) {
  const Extent begin = tape_.before(steps_);
  const Extent& end = tape_.steps[steps_];
  const auto now = std::span(tape_.words).subspan(begin.words, end.words - begin.words);
  const auto before = std::span(script_->words).subspan(begin.words);
  // Equal words mean that the steps are equally long.
  if (before.size() < now.size() || !std::equal(now.begin(), now.end(), before.begin())) {
    if (reason != nullptr) {
      *reason = describe_departure(now, before);
    }
    return false;
  }
  for (std::size_t input = begin.inputs; input < end.inputs; ++input) {
    if (!match_.variant->signature.match_tensor(tape_.arguments, input, match_.symbols, reason)) {
      return false;
    }
  }
  for (std::size_t number = begin.numbers; number < end.numbers; ++number) {
    if (!check_number(number, reason)) {
      return false;
    }
  }
  return check_guards(script_->steps[steps_].guards, reason);
}

bool Follower::check_number(std::size_t position, std::string* reason) {
  const Number& number = tape_.numbers[position];
  const Script::Rule& rule = script_->rules[position];
  auto& scalars = tape_.arguments.scalars;
  Word wanted = rule.example;
  switch (rule.kind) {
    case Script::Rule::Kind::constant:
      break;
    case Script::Rule::Kind::formula:
      wanted = evaluate(rule.formula, match_.symbols);
      break;
    case Script::Rule::Kind::same_float:
      wanted = std::bit_cast<Word>(scalars[rule.scalar].to_double());
      break;
    case Script::Rule::Kind::input:
      if (number.is_float) {
        scalars.emplace_back(std::bit_cast<double>(number.value));
      } else {
        scalars.emplace_back(number.value);
      }
      return match_.variant->signature.match_scalar(tape_.arguments, scalars.size() - 1,
                                                    match_.symbols, reason);
  }
  if (number.value != wanted && reason != nullptr) {
    *reason = fmt::format("a number that the function uses changed from {} to {}",
                          text_of(wanted, number.is_float), text_of(number.value, number.is_float));
  }
  return number.value == wanted;
}

bool Follower::check_guards(std::size_t count, std::string* reason) {
  for (; guards_ < count; ++guards_) {
    if (!match_.variant->satisfies(script_->guards[guards_], match_.symbols, reason)) {
      return false;
    }
  }
  return true;
}

bool Follower::check_end(std::string* reason) const {
  const bool ends_early = steps_ < script_->steps.size();
  if (!ends_early && tape_.outputs == script_->outputs) {
    return true;
  }
  if (reason != nullptr) {
    *reason = ends_early
                  ? describe_departure({}, std::span(script_->words).subspan(tape_.words.size()))
                  : "the function returned or kept other tensors than before";
  }
  return false;
}

}  // namespace frit::frontend::live
