#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

namespace frit {

/// Where a tensor's memory is: on the CPU, or on one GPU. Naming a GPU does not load its driver.
class Device {
 public:
  enum class Kind : std::uint8_t { cpu, cuda, hip };

  /// The CPU.
  constexpr Device() = default;
  Device(Kind kind, int index = 0);
  /// "cpu", "cuda" or "hip", with an index as in "cuda:1". The index defaults to 0.
  Device(std::string_view name);
  Device(const char* name) : Device(std::string_view(name)) {}
  Device(const std::string& name) : Device(std::string_view(name)) {}

  [[nodiscard]] constexpr Kind kind() const { return kind_; }
  [[nodiscard]] constexpr int index() const { return index_; }
  [[nodiscard]] constexpr bool is_gpu() const { return kind_ != Kind::cpu; }

  friend constexpr bool operator==(Device, Device) = default;

 private:
  Kind kind_ = Kind::cpu;
  std::uint8_t index_ = 0;
};

/// "cpu", "cuda" or "hip".
std::string_view name_of(Device::Kind kind);
/// "cpu", or such as "cuda:0".
std::string to_string(Device device);
std::ostream& operator<<(std::ostream& stream, Device device);

}  // namespace frit
