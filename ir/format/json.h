#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace frit::ir {

inline constexpr std::size_t max_json_bytes = std::size_t{64} << 20;
inline constexpr std::size_t max_json_values = 4'000'000;
inline constexpr std::size_t max_json_depth = 64;

/// A value in a JSON document that knows its place, such as "nodes[3].args.dim". Asking for what is
/// not there raises an error that names the place.
class Json {
 public:
  enum class Kind : std::uint8_t { null, boolean, integer, real, text, array, object };

  /// Refuses text past the limits, repeated keys, and integers that do not fit in 64 bits.
  static Json parse(std::string_view text);

  [[nodiscard]] Kind kind() const;
  [[nodiscard]] const std::string& place() const { return place_; }

  [[nodiscard]] bool boolean() const;
  [[nodiscard]] std::int64_t integer() const;
  [[nodiscard]] double real() const;
  [[nodiscard]] const std::string& text() const;

  /// The elements of an array that has at most `limit`.
  [[nodiscard]] std::vector<Json> elements(std::size_t limit = max_json_values) const;

  [[nodiscard]] std::vector<std::string> keys() const;
  [[nodiscard]] std::optional<Json> find(const std::string& key) const;
  [[nodiscard]] Json at(const std::string& key) const;
  void allow_only(std::initializer_list<std::string_view> known_keys) const;

  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  Json(std::shared_ptr<const void> value, std::string place);
  void expect(Kind wanted) const;

  /// Shares ownership of the whole document. The library's type stays out of this header, as it
  /// costs seconds to compile.
  std::shared_ptr<const void> value_;
  std::string place_;
};

/// A JSON string, on one line. Bytes that are not UTF-8 become U+FFFD.
std::string quote(std::string_view text);

/// As `quote`, but cut short, for showing a user's text in a message.
std::string excerpt(std::string_view text);

}  // namespace frit::ir
