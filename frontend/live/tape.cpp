#include "frontend/live/tape.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "frontend/dispatch/access.h"
#include "ir/graph/nesting.h"

namespace frit::frontend::live {
namespace {

/// The first word of each argument.
enum class Tag : std::uint8_t {
  none,
  operands,
  boolean,
  integer,
  integers,
  fixed_float,
  float_number,
  dtype,
  text,
  graph,
};

constexpr int device_index_bits = 8;

class Reader {
 public:
  Reader(const Tape& tape, std::size_t step,
         const std::function<ir::SymInt(std::size_t number)>& integer)
      : tape_(tape), integer_(integer), at_(tape.before(step)) {}

  Word word() { return tape_.words[at_.words++]; }

  Device device() {
    const Word code = word();
    const auto kind = static_cast<Device::Kind>(code >> device_index_bits);
    return code == 0 ? Device() : Device(kind, static_cast<std::uint8_t>(code));
  }

  ir::Argument argument() {
    switch (static_cast<Tag>(word())) {
      case Tag::none:
        break;
      case Tag::operands:
        return std::bit_cast<ir::OperandRange>(word());
      case Tag::boolean:
        return word() != 0;
      case Tag::integer:
        return integer();
      case Tag::integers: {
        ir::Shape values(word());
        std::ranges::generate(values, [this] { return integer(); });
        return values;
      }
      case Tag::fixed_float:
        return std::bit_cast<double>(word());
      case Tag::float_number:
        return std::bit_cast<double>(tape_.numbers[at_.numbers++].value);
      case Tag::dtype:
        return static_cast<DType>(word());
      case Tag::graph:
        return graph();
      case Tag::text: {
        std::string text(word(), ' ');
        std::ranges::generate(text, [this] { return static_cast<char>(word()); });
        return text;
      }
    }
    return ir::None();
  }

 private:
  ir::TensorType type() {
    const auto dtype = std::get<DType>(argument());
    ir::TensorType read = ir::TensorType::contiguous(dtype, std::get<ir::Shape>(argument()));
    if (const ir::Argument strides = argument(); std::holds_alternative<ir::Shape>(strides)) {
      read.strides = std::get<ir::Shape>(strides);
    }
    read.is_number = std::get<bool>(argument());
    read.names.resize(word());
    std::ranges::generate(read.names, [this] { return std::get<std::string>(argument()); });
    return read;
  }

  ir::Call<ir::ValueId> call() {
    ir::Call<ir::ValueId> read{std::bit_cast<ir::Op>(word())};
    read.operands.resize(word());
    std::ranges::generate(read.operands, [this] { return std::bit_cast<ir::ValueId>(word()); });
    read.arguments.resize(read.op != nullptr ? read.op->parameters.size() : 0);
    std::ranges::generate(read.arguments, [this] { return argument(); });
    return read;
  }

  ir::Subgraph graph() {
    ir::Graph read;
    while (true) {
      switch (static_cast<ir::Node::Kind>(word())) {
        case ir::Node::Kind::placeholder:
          read.add_placeholder(fmt::format("arg{}", read.inputs().size()), type());
          break;
        case ir::Node::Kind::call:
          read.add_call(call());
          break;
        case ir::Node::Kind::output:
          read.add_output(call().operands);
          return ir::as_subgraph(std::move(read));
      }
    }
  }

  ir::SymInt integer() {
    const std::size_t number = at_.numbers++;
    return integer_ ? integer_(number) : ir::SymInt(tape_.numbers[number].value);
  }

  const Tape& tape_;
  const std::function<ir::SymInt(std::size_t number)>& integer_;
  Extent at_;
};

struct Writer {
  Tape& tape;

  void put(Tag tag) const { tape.words.push_back(static_cast<Word>(tag)); }
  void put(Tag tag, Word payload) const {
    put(tag);
    tape.words.push_back(payload);
  }

  void put_type(const ir::TensorType& type) const {
    const bool is_contiguous =
        type.strides == ir::TensorType::contiguous(type.dtype, type.sizes).strides;
    (*this)(type.dtype);
    (*this)(type.sizes);
    is_contiguous ? (*this)(ir::None()) : (*this)(type.strides);
    (*this)(type.is_number);
    tape.words.push_back(std::ssize(type.names));
    std::ranges::for_each(type.names, *this);
  }
  void put_call(const ir::Call<ir::ValueId>& call) const {
    tape.words.push_back(std::bit_cast<Word>(call.op));
    tape.words.push_back(std::ssize(call.operands));
    for (const ir::ValueId operand : call.operands) {
      tape.words.push_back(std::bit_cast<Word>(operand));
    }
    for (const ir::Argument& argument : call.arguments) {
      std::visit(*this, argument);
    }
  }

  void operator()(ir::None /*none*/) const { put(Tag::none); }
  void operator()(ir::OperandRange range) const { put(Tag::operands, std::bit_cast<Word>(range)); }
  void operator()(bool value) const { put(Tag::boolean, value ? 1 : 0); }
  void operator()(double value) const { put(Tag::fixed_float, std::bit_cast<Word>(value)); }
  void operator()(DType dtype) const { put(Tag::dtype, static_cast<Word>(dtype)); }
  void operator()(const ir::SymInt& value) const { tape.add_number({value.constant()}); }
  void operator()(const ir::Shape& values) const {
    put(Tag::integers, std::ssize(values));
    for (const ir::SymInt& value : values) {
      tape.numbers.push_back({value.constant()});
    }
  }
  /// Its sizes are numbers of the tape, so they turn symbolic when they change, as others do.
  void operator()(const ir::Subgraph& graph) const {
    put(Tag::graph);
    for (const ir::Node& node : graph.graph().nodes()) {
      tape.words.push_back(static_cast<Word>(node.kind));
      node.kind == ir::Node::Kind::placeholder ? put_type(node.types.front()) : put_call(node.call);
    }
  }
  void operator()(const std::string& text) const {
    put(Tag::text, std::ssize(text));
    tape.words.insert(tape.words.end(), text.begin(), text.end());
  }
};

}  // namespace

ir::Op Tape::op_of(std::size_t step) const {
  return std::bit_cast<ir::Op>(words[before(step).words]);
}

std::span<const Word> Tape::operands_of(std::size_t step) const {
  // A step begins with its op, its device and the number of its operands.
  const std::size_t count_at = before(step).words + 2;
  return std::span(words).subspan(count_at + 1, words[count_at]);
}

void Tape::begin_step(ir::Op op, Device device, std::size_t operand_count) {
  words.push_back(std::bit_cast<Word>(op));
  words.push_back((static_cast<Word>(device.kind()) << device_index_bits) | device.index());
  words.push_back(static_cast<Word>(operand_count));
  writes = writes || (op != nullptr && op->traits.writes);
}

void Tape::add_argument(const ir::Argument& argument) {
  std::visit(Writer{*this}, argument);
}

void Tape::add_number(Number number) {
  Writer{*this}.put(number.is_float ? Tag::float_number : Tag::integer);
  numbers.push_back(number);
}

void Tape::end_step() {
  const auto count = [](const auto& list) { return static_cast<std::uint32_t>(list.size()); };
  steps.push_back({count(words), count(numbers), count(arguments.tensors), count(derivations),
                   before(steps.size()).results});
}

void Tape::truncate(std::size_t step) {
  const Extent kept = before(step);
  words.resize(kept.words);
  numbers.resize(kept.numbers);
  arguments.tensors.resize(kept.inputs);
  steps.resize(step);
}

void Tape::clear() {
  words.clear();
  numbers.clear();
  derivations.clear();
  steps.clear();
  sources.clear();
  outputs.clear();
  writes = false;
  arguments.scalars.clear();
  arguments.tensors.clear();
}

Instruction Tape::decode(std::size_t step,
                         const std::function<ir::SymInt(std::size_t number)>& integer) const {
  Reader reader(*this, step, integer);
  Instruction instruction{{std::bit_cast<ir::Op>(reader.word())}, reader.device()};
  ir::Call<Ref>& call = instruction.call;
  call.operands.resize(reader.word());
  std::ranges::generate(call.operands, [&reader] { return static_cast<Ref>(reader.word()); });
  call.arguments.resize(call.op == nullptr ? 0 : call.op->parameters.size());
  std::ranges::generate(call.arguments, [&reader] { return reader.argument(); });
  return instruction;
}

ir::Op number_op() {
  static const ir::Op op = ir::op_named("number");
  return op;
}

}  // namespace frit::frontend::live
