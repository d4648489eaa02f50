// A description as bytes. One function says how each type is made of integers, for both directions.

#include "runtime/aot/description.h"

#include <frit/detail/fields.h>

#include <array>
#include <bit>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "ir/base/fail.h"
#include "ir/ops/primitives/primitives.h"

namespace frit::runtime::aot {
namespace {

/// An integer takes a byte for each 7 bits. The top bit of a byte says that another follows.
constexpr unsigned continues = 0x80;

class Writer {
 public:
  static constexpr bool reads = false;

  void integer(std::uint64_t& value) {
    std::uint64_t rest = value;
    for (; rest >= continues; rest >>= 7) {
      bytes += static_cast<char>(rest | continues);
    }
    bytes += static_cast<char>(rest);
  }

  std::string bytes;
};

class Reader {
 public:
  static constexpr bool reads = true;

  void integer(std::uint64_t& value) {
    value = 0;
    for (unsigned shift = 0, byte = continues; byte >= continues; shift += 7) {
      ensure(!bytes.empty() && shift < 64, "a program's description is whole");
      byte = static_cast<unsigned char>(bytes.front());
      bytes.remove_prefix(1);
      value |= std::uint64_t{byte & ~continues} << shift;
    }
  }

  std::string_view bytes;
};

/// The runtime asks only which primitive an op is, so it does without the table of ops.
ir::Op stand_in_for(ir::prim::Kind kind) {
  static const auto* const ops = [] {
    auto* all = new std::array<ir::OpInfo, 256>{};
    for (std::size_t number = 0; number < all->size(); ++number) {
      (*all)[number].traits.kind = static_cast<ir::prim::Kind>(number);
    }
    return all;
  }();
  return &ops->at(static_cast<std::size_t>(kind));
}

/// Each `code` writes its argument to the stream, or replaces it by what the stream holds.
template <class Stream>
class Coder : public Stream {
 public:
  template <class T>
  void code(T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): the cast back restores a negative value.
      auto bits = static_cast<std::uint64_t>(value);
      this->integer(bits);
      value = static_cast<T>(bits);
    } else if constexpr (std::is_same_v<T, double>) {
      value = std::bit_cast<double>(coded(std::bit_cast<std::uint64_t>(value)));
    } else if constexpr (std::ranges::range<T>) {
      code_items(value);
    } else if constexpr (!std::is_empty_v<T>) {
      static_assert(detail::field_count<T>() > 0, "only aggregates are stored field by field");
      std::apply([this](auto&... fields) { (this->code(fields), ...); }, detail::fields_of(value));
    }
  }

  template <class T>
  void code(std::optional<T>& value) {
    if (coded(value.has_value())) {
      code(Stream::reads ? value.emplace() : *value);
    }
  }

  template <class... Types>
  void code(std::variant<Types...>& value) {
    const std::size_t chosen = coded(value.index());
    std::size_t index = 0;
    ((index++ == chosen ? code_alternative<Types>(value) : void()), ...);
  }

  /// A program repeats a few formulas thousands of times, so each is stored once, and then shared.
  void code(ir::SymInt& value) {
    if (coded(value.is_constant())) {
      value = coded(value.constant());
      return;
    }
    const auto known = numbers_.find(value);
    const std::size_t number = coded(known != numbers_.end() ? known->second : formulas_.size());
    if (number == formulas_.size()) {
      formulas_.emplace_back();
      const std::int64_t constant = coded(value.constant());
      std::vector<ir::Term> terms = coded(std::vector(value.terms().begin(), value.terms().end()));
      if constexpr (Stream::reads) {
        formulas_[number] = ir::SymInt(constant, std::move(terms));
      } else {
        numbers_.emplace(value, number);
      }
    }
    if constexpr (Stream::reads) {
      value = formulas_.at(number);
    }
  }

  void code(std::shared_ptr<const ir::Atom>& atom) {
    atom = std::make_shared<const ir::Atom>(coded(Stream::reads ? ir::Atom() : *atom));
  }

  void code(ir::Op& op) { op = stand_in_for(coded(ir::kind_of(ir::Call<int>{op}))); }

  // These two have base classes.
  void code(ir::Step& step) { code(static_cast<ir::Step::variant&>(step)); }
  void code(ir::Epilogue& epilogue) {
    static_assert(detail::field_count<ir::Epilogue>() == 3);
    code(static_cast<ir::FusedKernel&>(epilogue));
    code(epilogue.tile_rows);
    code(epilogue.band_rows);
  }

  // Machine code has taken the place of these.
  void code(std::vector<std::shared_ptr<const ir::LoopNest>>& /*kernels*/) {}
  void code(std::optional<ir::Subgraph>& /*score_function*/) {}

 private:
  template <class T>
  T coded(T value) {
    code(value);
    return value;
  }

  template <class Items>
  void code_items(Items& items) {
    if constexpr (requires { items.resize(0); }) {
      items.resize(coded(items.size()));
    }
    for (auto&& item : items) {
      if constexpr (std::is_same_v<Items, std::vector<bool>>) {
        item = coded(static_cast<bool>(item));
      } else {
        code(item);
      }
    }
  }

  template <class T, class Choice>
  void code_alternative(Choice& value) {
    if constexpr (std::is_same_v<T, ir::Subgraph> || std::is_same_v<T, ir::Compound>) {
      ensure(false, "a finished program holds no graph and no compound call");
    } else {
      code(Stream::reads ? value.template emplace<T>() : std::get<T>(value));
    }
  }

  /// A reader finds formulas by their numbers, and a writer finds numbers by their formulas.
  std::vector<ir::SymInt> formulas_;
  std::unordered_map<ir::SymInt, std::size_t> numbers_;
};

}  // namespace

std::string encode(Description description) {
  Coder<Writer> writer;
  writer.code(description);
  return std::move(writer.bytes);
}

Description decode(std::string_view bytes) {
  Coder<Reader> reader;
  reader.bytes = bytes;
  Description description;
  reader.code(description);
  return description;
}

}  // namespace frit::runtime::aot
