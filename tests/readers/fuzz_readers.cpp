// A libFuzzer target for the reader that FRIT_READER names: graph, model, npy, npz, safetensors,
// index, weights or target. A file must be refused with an error of the user's, or else be fit to
// be written again.

#include <fmt/ranges.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <random>

#include "frontend/model/description.h"
#include "frontend/model/model.h"
#include "ir/base/fail.h"
#include "ir/base/target.h"
#include "ir/format/graph_dot.h"
#include "ir/format/graph_json.h"
#include "ir/format/graph_text.h"
#include "ir/graph/verify.h"
#include "runtime/aot/weights.h"
#include "runtime/io/array_file.h"
#include "runtime/io/file.h"
#include "runtime/io/npy.h"
#include "runtime/io/npz.h"
#include "runtime/io/safetensors.h"
#include "runtime/io/shards.h"

extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t max_size);

namespace frit::testing {
namespace {

const std::string_view reader = std::getenv("FRIT_READER");

/// Empty if the input is refused.
template <class Read>
auto unless_refused(const Read& read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::internal) {
      throw;
    }
    return std::nullopt;
  }
}

void check_graph(std::string_view text) {
  if (const auto saved = unless_refused([&] { return ir::from_json(text); })) {
    ir::verify(saved->graph);
    static_cast<void>(to_string(saved->graph) + to_dot(saved->graph));
    const ir::SavedGraph again = ir::from_json(to_json(*saved));
    ensure(again.graph.nodes().size() == saved->graph.nodes().size(), "no node is lost");
  }
}

/// The path of a file in memory.
std::string file_holding(std::string_view bytes) {
  static const int file = memfd_create("input", 0);
  ensure(
      ftruncate(file, 0) == 0 && pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
      "the input can be written");
  return fmt::format("/proc/self/fd/{}", file);
}

// Writing visits every element.

void check_npy(std::string_view bytes) {
  if (const auto array = unless_refused([&] { return runtime::read_npy(file_holding(bytes)); })) {
    runtime::write_npy("/dev/null", *array);
  }
}

void check_safetensors(std::string_view bytes) {
  const std::string path = file_holding(bytes);
  if (const auto arrays = unless_refused([&] { return runtime::read_safetensors(path); })) {
    runtime::write_safetensors("/dev/null", *arrays);
  }
}

bool wants_all(const std::string& /*name*/) {
  return true;
}

void check_npz(std::string_view bytes) {
  const std::string path = file_holding(bytes);
  if (const auto stored = unless_refused([&] { return runtime::read_npz(path, wants_all); })) {
    for (const auto& [name, array] : stored->arrays) {
      runtime::write_npy("/dev/null", array);
    }
  }
}

/// The index is beside the shards that FRIT_SHARDS holds.
void check_index(std::string_view text) {
  static const auto path = std::filesystem::path(std::getenv("FRIT_SHARDS")) / "fuzzed.json";
  runtime::write_text(path, text);
  if (auto stored = unless_refused([&] { return runtime::read_checkpoint(path, wants_all); })) {
    runtime::write_safetensors("/dev/null", stored->arrays);
  }
}

/// A weight may be a view of a stored tensor, so saving it again reads all that the view reaches.
void check_model(std::string_view bytes) {
  const std::string path = file_holding(bytes);
  unless_refused([&] { return frontend::read_model_outline(path); });
  unless_refused([&] {
    const detail::ModelState model(frontend::read_model(path), {}, {});
    static_cast<void>(frontend::describe(model));
    // Strides of 0 let a few bytes stand for more elements than there is time to write.
    const auto is_huge = [](const std::optional<runtime::Array>& weight) {
      return weight && weight->numel() > 1'000'000;
    };
    if (const frontend::ModelFile file = model.file();
        std::ranges::none_of(file.weights, is_huge)) {
      frontend::save_model("/dev/null", file);
    }
    return true;
  });
}

/// The program expects whatever the file claims to be, so only the checksum can refuse damage.
void check_weights(std::string_view bytes) {
  constexpr std::size_t checksum_bytes = sizeof(std::uint64_t);
  const std::string_view body =
      bytes.substr(0, bytes.size() - std::min(bytes.size(), checksum_bytes));
  const runtime::aot::WeightFileId id{std::ssize(bytes),
                                      runtime::from_little_endian(bytes.substr(body.size()))};
  const auto opens = [&](std::string_view contents, bool is_trusted) {
    const auto mapped = unless_refused(
        [&] { return runtime::aot::map_weights(file_holding(contents), id, is_trusted, 1); });
    ensure(!mapped || std::memcmp(mapped->get(), contents.data(), contents.size()) == 0,
           "the whole file is mapped");
    return mapped.has_value();
  };
  ensure(opens(bytes, true) == bytes.starts_with(runtime::aot::weights_signature),
         "trusted weights need only their signature");
  if (opens(bytes, false)) {
    for (std::size_t position = 0; position < bytes.size(); ++position) {
      std::string damaged(bytes);
      damaged[position] ^= 1;
      ensure(!opens(damaged, false) && !opens(bytes.substr(0, position), true),
             "damaged weights are refused");
    }
  }
}

void check_target(std::string_view text) {
  if (const auto target = unless_refused([&] { return ir::parse_target(text); })) {
    const std::string written = to_string(*target);
    ensure(to_string(ir::parse_target(written)) == written, "a target is read as it is written");
  }
}

/// Changes that leave the text well formed, which those of single bytes seldom do.
class Mutator {
 public:
  explicit Mutator(unsigned seed) : engine_(seed) {}

  bool one_in(unsigned count) { return engine_() % count == 0; }

  std::string with_other_integer(std::string text) {
    constexpr std::string_view digits = "-0123456789";
    const std::size_t start = text.find_first_of(digits, engine_() % (text.size() + 1));
    if (start != std::string::npos) {
      text.replace(start, text.find_first_not_of(digits, start) - start, integer());
    }
    return text;
  }

  /// One call of any op, with arguments of the right kinds.
  std::string graph() {
    rank_ = engine_() % 6;
    const ir::OpInfo& op = ir::all_ops()[engine_() % ir::all_ops().size()];
    std::vector<std::string> arguments;
    for (const ir::Parameter& parameter : op.parameters) {
      if (!parameter.default_value || one_in(2)) {
        arguments.push_back(fmt::format(R"("{}":{})", parameter.name, argument(parameter.kind)));
      }
    }
    return fmt::format(
        R"({{"format":1,"symbols":[{{"name":"n","example":{}}}],)"
        R"("inputs":[{},{},{}],"nodes":[{{"op":"{}","args":{{{}}}}}],"outputs":[]}})",
        integer(), input("x", "\"f32\""), input("y", dtype()), input("i", "\"i64\""), op.name,
        fmt::join(arguments, ","));
  }

 private:
  std::string any_of(std::initializer_list<std::string_view> choices) {
    return std::string(choices.begin()[engine_() % choices.size()]);
  }

  std::string integer() {
    return one_in(6)
               ? any_of({"-1", "-2", "64", "65", "2147483648", "4294967296", "4611686018427387904",
                         "9223372036854775807", "-9223372036854775807", "-9223372036854775808"})
               : any_of({"0", "1", "1", "2", "2", "3"});
  }

  std::string size() { return one_in(6) ? any_of({"\"n\"", "\"n//2+1\""}) : integer(); }

  std::string sizes(std::size_t count, bool is_tame) {
    std::vector<std::string> items(count);
    std::ranges::generate(items, [&] { return is_tame && !one_in(4) ? "2" : size(); });
    return fmt::format("[{}]", fmt::join(items, ","));
  }

  std::string dtype() {
    return '"' + any_of({"f32", "f32", "f32", "f16", "f64", "c64", "bool", "u8", "i64"}) + '"';
  }

  std::string tensor() { return any_of({"\"x\"", "\"x\"", "\"y\"", "\"i\""}); }

  std::string input(std::string_view id, std::string_view type) {
    const std::size_t rank = one_in(3) ? engine_() % 4 : rank_;
    return fmt::format(R"({{"id":"{}","dtype":{},"sizes":{}{}}})", id, type, sizes(rank, true),
                       one_in(6) ? ",\"strides\":" + sizes(rank, false) : "");
  }

  std::string argument(ir::Parameter::Kind kind) {
    using Kind = ir::Parameter::Kind;
    switch (kind) {
      case Kind::tensor:
        return tensor();
      case Kind::operand:
        return one_in(2) ? tensor() : integer();
      case Kind::tensors:
        return one_in(8) ? "[]" : fmt::format("[{},{}]", tensor(), tensor());
      case Kind::integer:
      case Kind::axis:
        return size();
      case Kind::integers:
      case Kind::axes:
        return sizes(one_in(2) ? 2 : engine_() % 5, false);
      case Kind::real:
      case Kind::literal:
        return any_of({"0.5", "0.0", "-1.0", "2", "1e300", "1e-300", "\"inf\"", "\"nan\"", size()});
      case Kind::boolean:
        return any_of({"true", "false"});
      case Kind::dtype:
        return dtype();
      case Kind::graph:
      case Kind::text:
        return '"' +
               any_of({"", "a,b", "tanh", "floor", "sum", "mean", "amax", "none", "reflect",
                       "circular", "nearest", "bilinear", "bicubic", "same"}) +
               '"';
    }
    return "null";
  }

  std::mt19937 engine_;
  std::size_t rank_ = 0;
};

/// Changes an integer in a tensor file's header, whose length is at `offset`.
std::string with_other_header(std::string bytes, std::size_t offset, std::size_t start,
                              Mutator& mutator) {
  if (bytes.size() > start) {
    const std::size_t length = static_cast<unsigned char>(bytes[offset]) +
                               256 * static_cast<unsigned char>(bytes[offset + 1]);
    const std::string header = mutator.with_other_integer(bytes.substr(start, length));
    bytes.replace(start, length, header);
    bytes[offset] = static_cast<char>(header.size() % 256);
    bytes[offset + 1] = static_cast<char>(header.size() / 256);
  }
  return bytes;
}

std::string mutated(const std::string& input, Mutator& mutator) {
  if (reader == "graph") {
    return mutator.one_in(3) ? mutator.with_other_integer(input) : mutator.graph();
  }
  if (reader == "npz" || reader == "index" || reader == "weights" || reader == "target") {
    return mutator.with_other_integer(input);
  }
  return reader == "npy" ? with_other_header(input, 8, 10, mutator)
                         : with_other_header(input, 0, 8, mutator);
}

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  Mutator mutator(seed);
  if (mutator.one_in(2)) {
    return LLVMFuzzerMutate(data, size, max_size);
  }
  return mutated({data, size}, mutator).copy(data, max_size);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const std::map<std::string_view, void (*)(std::string_view)> checks = {
      {"graph", check_graph},
      {"model", check_model},
      {"npy", check_npy},
      {"npz", check_npz},
      {"safetensors", check_safetensors},
      {"index", check_index},
      {"weights", check_weights},
      {"target", check_target}};
  checks.at(reader)({data, size});
  return 0;
}

}  // namespace frit::testing
