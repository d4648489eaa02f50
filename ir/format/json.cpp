#include "ir/format/json.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "ir/base/fail.h"

namespace frit::ir {
namespace {

using Document = nlohmann::json;

/// Reads the text once without building anything, so that bad input costs no memory.
class Screen final : public nlohmann::json_sax<Document> {
 public:
  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(std::int64_t /*value*/) override { return count(); }
  bool string(std::string& /*value*/) override { return count(); }
  bool binary(binary_t& /*value*/) override { return count(); }
  bool start_object(std::size_t /*size*/) override { return enter(false); }
  bool start_array(std::size_t /*size*/) override { return enter(true); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool number_unsigned(std::uint64_t value) override {
    count();
    if (!std::in_range<std::int64_t>(value)) {
      refuse_integer(std::to_string(value));
    }
    return true;
  }

  bool number_float(double /*value*/, const std::string& spelling) override {
    count();
    if (spelling.find_first_not_of("-0123456789") == std::string::npos) {
      refuse_integer(spelling);
    }
    return true;
  }

  bool key(std::string& key) override {
    levels_.back().key = key;
    if (!levels_.back().keys.insert(key).second) {
      fail(Error::Kind::format, "{}: the key appears twice", place());
    }
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Document::exception& error) override {
    std::string_view message = error.what();
    message.remove_prefix(message.find("] ") + 2);
    fail(Error::Kind::format, "not valid JSON: {}", message.substr(0, 240));
  }

 private:
  struct Level {
    bool is_array = false;
    std::size_t values = 0;
    std::string key;
    std::set<std::string> keys;
  };

  bool count() {
    if (++values_ > max_json_values) {
      fail(Error::Kind::resource, "the JSON holds more than {} values", max_json_values);
    }
    if (!levels_.empty()) {
      ++levels_.back().values;
    }
    return true;
  }

  bool enter(bool is_array) {
    count();
    if (levels_.size() == max_json_depth) {
      fail(Error::Kind::resource, "the JSON nests more than {} deep", max_json_depth);
    }
    levels_.push_back({.is_array = is_array});
    return true;
  }

  bool leave() {
    levels_.pop_back();
    return true;
  }

  [[nodiscard]] std::string place() const {
    std::string place;
    for (const Level& level : levels_) {
      place += level.is_array ? fmt::format("[{}]", level.values - 1)
                              : (place.empty() ? "" : ".") + level.key.substr(0, 80);
    }
    return place;
  }

  [[noreturn]] void refuse_integer(const std::string& spelling) const {
    fail(Error::Kind::format, "{}: {:.40} does not fit in a signed 64-bit integer", place(),
         spelling);
  }

  std::vector<Level> levels_;
  std::size_t values_ = 0;
};

const Document& value_of(const std::shared_ptr<const void>& value) {
  return *static_cast<const Document*>(value.get());
}

std::string_view describe(Json::Kind kind) {
  constexpr std::array<std::string_view, 7> names{
      "null", "true or false", "an integer", "a float", "a string", "an array", "an object"};
  return names.at(static_cast<std::size_t>(kind));
}

}  // namespace

Json::Json(std::shared_ptr<const void> value, std::string place)
    : value_(std::move(value)), place_(std::move(place)) {}

Json Json::parse(std::string_view text) {
  if (text.size() > max_json_bytes) {
    fail(Error::Kind::resource, "the JSON has {} bytes; the limit is {}", text.size(),
         max_json_bytes);
  }
  // The library would take a NUL for the end, and ignore what follows.
  if (const std::size_t position = text.find('\0'); position != std::string_view::npos) {
    fail(Error::Kind::format, "not valid JSON: byte {} is NUL", position);
  }
  Screen screen;
  Document::sax_parse(text, &screen);
  return {std::make_shared<const Document>(Document::parse(text)), ""};
}

Json::Kind Json::kind() const {
  switch (value_of(value_).type()) {
    case Document::value_t::boolean:
      return Kind::boolean;
    case Document::value_t::number_integer:
    case Document::value_t::number_unsigned:
      return Kind::integer;
    case Document::value_t::number_float:
      return Kind::real;
    case Document::value_t::string:
      return Kind::text;
    case Document::value_t::array:
      return Kind::array;
    case Document::value_t::object:
      return Kind::object;
    default:
      return Kind::null;
  }
}

void Json::expect(Kind wanted) const {
  if (kind() != wanted) {
    refuse(fmt::format("expected {}, got {}", describe(wanted), describe(kind())));
  }
}

bool Json::boolean() const {
  expect(Kind::boolean);
  return value_of(value_).get<bool>();
}

std::int64_t Json::integer() const {
  expect(Kind::integer);
  return value_of(value_).get<std::int64_t>();
}

double Json::real() const {
  expect(Kind::real);
  return value_of(value_).get<double>();
}

const std::string& Json::text() const {
  expect(Kind::text);
  return value_of(value_).get_ref<const std::string&>();
}

std::vector<Json> Json::elements(std::size_t limit) const {
  expect(Kind::array);
  const Document& array = value_of(value_);
  if (array.size() > limit) {
    fail(Error::Kind::resource, "{}: has {} elements; the limit is {}", place_, array.size(),
         limit);
  }
  std::vector<Json> elements;
  elements.reserve(array.size());
  for (const Document& element : array) {
    elements.push_back({{value_, &element}, fmt::format("{}[{}]", place_, elements.size())});
  }
  return elements;
}

std::vector<std::string> Json::keys() const {
  expect(Kind::object);
  std::vector<std::string> keys;
  for (const auto& member : value_of(value_).get_ref<const Document::object_t&>()) {
    keys.push_back(member.first);
  }
  return keys;
}

std::optional<Json> Json::find(const std::string& key) const {
  expect(Kind::object);
  const auto member = value_of(value_).find(key);
  if (member == value_of(value_).end()) {
    return std::nullopt;
  }
  return Json({value_, &*member},
              fmt::format("{}{}{:.80}", place_, place_.empty() ? "" : ".", key));
}

Json Json::at(const std::string& key) const {
  std::optional<Json> member = find(key);
  if (!member) {
    refuse(fmt::format("{} is missing", excerpt(key)));
  }
  return std::move(*member);
}

void Json::allow_only(std::initializer_list<std::string_view> known_keys) const {
  for (const std::string& key : keys()) {
    if (std::ranges::find(known_keys, key) == known_keys.end()) {
      std::string known;
      for (const std::string_view known_key : known_keys) {
        known += fmt::format("{}{}", known.empty() ? "" : ", ", known_key);
      }
      refuse(fmt::format("unknown key {}; the keys here are {}", excerpt(key), known));
    }
  }
}

void Json::refuse(std::string_view problem) const {
  fail(Error::Kind::format, "{}: {}", place_.empty() ? "top level" : place_, problem);
}

std::string quote(std::string_view text) {
  return Document(text).dump(-1, ' ', false, Document::error_handler_t::replace);
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t limit = 80;
  return quote(text.substr(0, limit)) + (text.size() > limit ? "..." : "");
}

}  // namespace frit::ir
