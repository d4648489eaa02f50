#include "frontend/live/compile_tape.h"

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <unordered_map>
#include <utility>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/dispatch.h"
#include "frontend/live/script.h"
#include "frontend/live/tape_player.h"
#include "ir/base/hash.h"
#include "ir/sizes/symbols.h"

namespace frit::frontend::live {
namespace {

using Rule = Script::Rule;

/// An earlier script, and how many numbers it has before its steps depart from the tape's.
struct Precedent {
  const Script* script;
  std::size_t shared_numbers;
};

std::vector<Precedent> precedents_of(const Tape& tape, VariantCache::Variants earlier) {
  std::vector<Precedent> precedents;
  for (const auto& variant : earlier) {
    const Signature& signature = variant->signature;
    if (variant->script == nullptr || signature.structure != tape.arguments.structure ||
        signature.own_tensors() != tape.own_tensors) {
      continue;
    }
    const auto shared_words =
        std::ranges::mismatch(tape.words, variant->script->words).in1 - tape.words.begin();
    const auto departure = std::ranges::upper_bound(tape.steps, shared_words, {}, &Extent::words);
    precedents.push_back(
        {variant->script.get(), tape.before(departure - tape.steps.begin()).numbers});
  }
  return precedents;
}

/// A derivation, repeated on the trace's symbols.
struct Derived {
  /// The symbolic value, if the number is an integer.
  Size size = {};
  /// Whether a float argument or a symbol goes into it.
  bool varies = false;
  std::size_t fingerprint = 0;
};

Derived derived_constant(Word value) {
  return {.size = value, .fingerprint = ir::hash_of(value)};
}

Size apply(Derivation::Kind kind, const Size& left, const Size& right) {
  switch (kind) {
    case Derivation::Kind::add:
      return left + right;
    case Derivation::Kind::subtract:
      return left - right;
    case Derivation::Kind::multiply:
      return left * right;
    case Derivation::Kind::divide:
      return left / right;
    case Derivation::Kind::min:
      return sym_min(left, right);
    case Derivation::Kind::max:
      return sym_max(left, right);
    default:
      return {};
  }
}

/// Replays a tape into the current trace, and writes its script.
class TapeTracer final : public TapePlayer {
 public:
  TapeTracer(const Tape& tape, std::span<const Precedent> precedents, TraceArguments& arguments,
             Script& script)
      : TapePlayer(tape),
        tape_(tape),
        precedents_(precedents),
        arguments_(arguments),
        script_(script),
        scalars_(arguments.stand_ins().scalars) {
    for (const Tensor& stand_in : arguments.stand_ins().tensors) {
      add_input(stand_in);
    }
  }

  /// `symbol_counts` gets the number of symbols before each step, and after the last.
  detail::Leaves trace(std::vector<std::size_t>& symbol_counts) {
    count_symbols();
    play_all();
    symbol_counts = std::move(symbol_counts_);
    detail::Leaves outputs;
    for (const Ref output : tape_.outputs) {
      outputs.tensors.push_back(tensor_of(output));
    }
    return outputs;
  }

 private:
  /// Numbers that have changed together in all variants so far share one input.
  struct SharedInput {
    std::size_t scalar;
    Word example;
  };

  [[nodiscard]] const Tensor& tensor_of(Ref ref) const {
    return ref < 0 ? inputs_[~ref] : results_[ref];
  }

  void add_input(Tensor stand_in) {
    const auto address = std::bit_cast<Word>(&state_of(tape_.arguments.tensors[inputs_.size()]));
    input_at_.emplace(address, ~static_cast<Ref>(inputs_.size()));
    inputs_.push_back(std::move(stand_in));
  }

  void count_symbols() { symbol_counts_.push_back(ir::SymbolScope::current()->examples().size()); }

  void begin_step(std::size_t step) {
    const Extent& end = tape_.steps[step];
    while (inputs_.size() < end.inputs) {
      add_input(arguments_.add_tensor(fmt::format("captured{}", inputs_.size() - tape_.own_tensors),
                                      tape_.arguments.tensors[inputs_.size()]));
    }
    while (derived_.size() < end.derivations) {
      derived_.push_back(derive(tape_.derivations[derived_.size()]));
    }
  }

  void play_op(std::size_t step) override {
    begin_step(step);
    set_results(step, results_of(step));
  }

  ir::Call<Tensor> read_marker(std::size_t step) override {
    begin_step(step);
    return tape_.decode(step, [this](std::size_t number) { return trace_integer(number); })
        .call.map([this](Ref ref) { return tensor_of(ref); });
  }

  void set_results(std::size_t step, std::span<const Tensor> results) override {
    const Extent& end = tape_.steps[step];
    results_.insert(results_.end(), results.begin(), results.end());
    ensure(results_.size() == end.results, "a trace gives as many results as its example");
    for (const Tensor& result : results) {
      script_.types.push_back(type_of(result));
    }
    Trace& trace = *Trace::current();
    const bool is_view =
        !results.empty() && trace.graph().node_of(trace.value_of(results.front())).is_view;
    script_.steps.push_back({.end = end, .is_view = is_view});
    count_symbols();
  }

  std::vector<Tensor> results_of(std::size_t step) {
    const SourceHook hook([&] { return tape_.source_of(step); });
    const std::size_t first = tape_.before(step).numbers;
    if (first < tape_.steps[step].numbers && tape_.numbers[first].is_float) {
      return {number_of(trace_float(first))};
    }
    const auto [call, device] =
        tape_.decode(step, [this](std::size_t number) { return trace_integer(number); });
    Trace& trace = *Trace::current();
    if (call.op == nullptr) {
      return {trace.random_key()};
    }
    return trace.call(call.map([this](Ref ref) { return tensor_of(ref); }), device, {});
  }

  [[nodiscard]] Derived derive(const Derivation& derivation) const {
    using enum Derivation::Kind;
    switch (derivation.kind) {
      case constant:
        return derived_constant(derivation.value);
      case measured:
        // `trace_integer` gives it its symbol.
        return {derivation.value, true, ir::hash_of(measured, derived_.size())};
      case argument: {
        const Scalar& scalar = scalars_[derivation.subject];
        const bool is_float = scalar.kind() == Scalar::Kind::floating;
        return {is_float ? Size() : scalar.to_size(), scalar.is_symbolic(),
                ir::hash_of(argument, derivation.subject)};
      }
      case result_size:
        return derive_size(static_cast<Ref>(derivation.subject), derivation);
      case concrete_size: {
        const auto input = input_at_.find(derivation.subject);
        return input != input_at_.end() ? derive_size(input->second, derivation)
                                        : derived_constant(derivation.value);
      }
      default: {
        const Derived& left = derived_[derivation.left];
        const Derived& right = derived_[derivation.right];
        return {
            apply(derivation.kind, left.size, right.size), left.varies || right.varies,
            ir::hash_of(derivation.kind, derivation.subject, left.fingerprint, right.fingerprint)};
      }
    }
  }

  [[nodiscard]] Derived derive_size(Ref ref, const Derivation& derivation) const {
    if (ref >= std::ssize(script_.types)) {
      // The tensor's step was abandoned.
      return derived_constant(derivation.value);
    }
    const ir::Shape sizes = (ref < 0 ? type_of(tensor_of(ref)) : script_.types[ref]).sizes;
    const std::size_t axis = derivation.left;
    // The tensor that was asked may be gone, and this one may merely have its address.
    if (axis >= sizes.size() || ir::example_of(sizes[axis]) != derivation.value) {
      return derived_constant(derivation.value);
    }
    const Size size = make_size(sizes[axis]);
    return {size, size.is_symbolic(), ir::hash_of(Derivation::Kind::result_size, ref, axis)};
  }

  /// Adds a rule that the number is constant, for the caller to loosen.
  Derived begin_rule(std::size_t position) {
    const Number& number = tape_.numbers[position];
    Derived derived = number.derivation == Number::underived ? derived_constant(number.value)
                                                             : derived_[number.derivation];
    script_.rules.push_back({.example = number.value, .fingerprint = derived.fingerprint});
    return derived;
  }

  /// Whether the body put other constants into the newest rule's number in an earlier variant.
  [[nodiscard]] bool has_changed() const {
    const std::size_t position = script_.rules.size() - 1;
    return std::ranges::any_of(precedents_, [&](const Precedent& precedent) {
      return position < precedent.shared_numbers &&
             precedent.script->rules[position].fingerprint != script_.rules.back().fingerprint;
    });
  }

  /// Gives the newest rule's number an input, which it shares with those that have the same `key`
  /// and have differed from each earlier variant by as much.
  SharedInput input_for(const Scalar& example, std::vector<Word> key) {
    Rule& rule = script_.rules.back();
    const std::size_t position = script_.rules.size() - 1;
    for (const auto& [script, shared_numbers] : precedents_) {
      const Word earlier =
          position < shared_numbers ? script->rules[position].example : rule.example;
      key.push_back(static_cast<Word>(static_cast<std::uint64_t>(rule.example) -
                                      static_cast<std::uint64_t>(earlier)));
    }
    const auto [input, is_new] =
        shared_inputs_.emplace(std::move(key), SharedInput{scalars_.size(), rule.example});
    if (is_new) {
      rule.kind = Rule::Kind::input;
      scalars_.push_back(arguments_.add_scalar(
          fmt::format("number{}", scalars_.size() - tape_.own_scalars), example));
    }
    return input->second;
  }

  ir::SymInt trace_integer(std::size_t position) {
    ir::SymInt form = sym_int_of(begin_rule(position).size);
    Rule& rule = script_.rules.back();
    const std::uint32_t derivation = tape_.numbers[position].derivation;
    if (derivation != Number::underived && form.is_constant() &&
        tape_.derivations[derivation].kind == Derivation::Kind::measured) {
      const SharedInput input = input_for(rule.example, {-1, derivation, 0});
      derived_[derivation].size = scalars_[input.scalar].to_size();
      return sym_int_of(scalars_[input.scalar].to_size());
    }
    if (has_changed()) {
      // Huge integers, such as seeds, share with their equals alone, so that no offset overflows.
      constexpr Word largest_offset = Word{1} << 31;
      const bool is_huge = rule.example > largest_offset || rule.example < -largest_offset;
      const SharedInput input = input_for(rule.example, {is_huge ? rule.example : 0});
      form = sym_int_of(scalars_[input.scalar].to_size()) + (rule.example - input.example);
    }
    if (rule.kind != Rule::Kind::input && !form.is_constant()) {
      rule.kind = Rule::Kind::formula;
      rule.formula = form;
    }
    return form;
  }

  Scalar trace_float(std::size_t position) {
    const Number& number = tape_.numbers[position];
    const auto value = std::bit_cast<double>(number.value);
    const Derived derived = begin_rule(position);
    if (!derived.varies && !has_changed()) {
      return value;
    }
    Rule& rule = script_.rules.back();
    rule.kind = Rule::Kind::same_float;
    if (derived.varies && tape_.derivations[number.derivation].kind == Derivation::Kind::argument) {
      rule.scalar = tape_.derivations[number.derivation].subject;
    } else {
      rule.scalar = input_for(value, {number.value, static_cast<Word>(derived.fingerprint)}).scalar;
    }
    return scalars_[rule.scalar];
  }

  const Tape& tape_;
  std::span<const Precedent> precedents_;
  TraceArguments& arguments_;
  Script& script_;

  // What stands for the tape's inputs, results and derivations so far.
  std::vector<Scalar> scalars_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> results_;
  std::vector<Derived> derived_;
  std::vector<std::size_t> symbol_counts_;

  /// By the address of the tensor's state.
  std::unordered_map<Word, Ref> input_at_;
  std::map<std::vector<Word>, SharedInput> shared_inputs_;
};

/// How many symbols must be bound before the guard can be checked.
std::size_t symbols_needed(const ir::Guard& guard) {
  const std::vector<int> symbols = ir::symbols_in(guard);
  return symbols.empty() ? 0 : symbols.back() + 1;
}

/// A guard is checked as early as it can be, so that the body sees no type that rests on a false
/// one.
void schedule_guards(std::span<const ir::Guard> guards, std::span<const std::size_t> symbol_counts,
                     Script& script) {
  std::multimap<std::size_t, ir::Guard> waiting;
  for (const ir::Guard& guard : guards) {
    waiting.emplace(symbols_needed(guard), guard);
  }
  auto next = waiting.begin();
  for (std::size_t place = 0; place < symbol_counts.size(); ++place) {
    for (; next != waiting.end() && next->first <= symbol_counts[place]; ++next) {
      script.guards.push_back(next->second);
    }
    (place == 0 ? script.own_guards : script.steps[place - 1].guards) = script.guards.size();
  }
}

detail::Leaves without_memory(detail::Leaves leaves) {
  for (Tensor& tensor : leaves.tensors) {
    if (tensor.defined()) {
      tensor = meta_like(layout_of(tensor));
    }
  }
  return leaves;
}

}  // namespace

Variant compile_tape(const Tape& tape, const detail::Leaves& example, const Options& options,
                     VariantCache::Variants earlier, std::span<const std::size_t> frozen) {
  const auto script =
      std::make_shared<Script>(Script{.words = tape.words,
                                      .outputs = tape.outputs,
                                      .assigns = tape.outputs.size() > tape.returned,
                                      .example = without_memory(example),
                                      .destinations = tape.destinations});
  const std::vector<Precedent> precedents = precedents_of(tape, earlier);
  std::vector<std::size_t> symbol_counts;
  const auto body = [&](TraceArguments& arguments) {
    return TapeTracer(tape, precedents, arguments, *script).trace(symbol_counts);
  };

  const auto& tensors = tape.arguments.tensors;
  const auto& scalars = tape.arguments.scalars;
  detail::Leaves arguments{{tensors.begin(), tensors.begin() + tape.own_tensors},
                           {scalars.begin(), scalars.begin() + tape.own_scalars},
                           tape.arguments.structure};
  Options unfrozen = options;
  unfrozen.freeze = false;
  const std::vector<const Signature*> signatures = signatures_of(earlier);
  Variant variant = compile_variant(body, arguments,
                                    {.options = unfrozen,
                                     .earlier = signatures,
                                     .destinations = tape.destinations,
                                     .parameters = frozen,
                                     .has_symbolic_state = true});
  schedule_guards(variant.guards, symbol_counts, *script);
  variant.script = script;
  return variant;
}

}  // namespace frit::frontend::live
