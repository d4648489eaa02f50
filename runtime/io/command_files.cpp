#include "runtime/io/command_files.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <iostream>
#include <new>
#include <set>
#include <utility>

#include "ir/base/fail.h"
#include "ir/format/json.h"
#include "runtime/io/array_text.h"
#include "runtime/io/file.h"
#include "runtime/io/npy.h"
#include "runtime/io/safetensors.h"
#include "runtime/io/shards.h"

namespace frit::runtime {
namespace {

bool is_safetensors(const std::string& path) {
  return path.ends_with(".safetensors");
}

template <class Number>
std::optional<Array> parse_as(std::string_view text, DType dtype) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) {
    return std::nullopt;
  }
  return number_array(dtype, std::bit_cast<std::int64_t>(number));
}

Array number_or_file(const std::string& text) {
  if (text == "true" || text == "false") {
    return number_array(DType::boolean, text == "true" ? 1 : 0);
  }
  if (const std::optional<Array> integer = parse_as<std::int64_t>(text, DType::i64)) {
    return *integer;
  }
  const std::optional<Array> real = parse_as<double>(text, DType::f64);
  return real ? *real : read_npy(text);
}

class InputList {
 public:
  InputList(std::span<const std::string> names, BundleReader read_npz)
      : names_(names), read_npz_(read_npz), given_(names.size()) {}

  /// False if the source is a path that names no input.
  bool add_by_name(const std::string& source) {
    if (is_safetensors(source) || source.ends_with(".index.json")) {
      add_all(source, read_checkpoint);
      return true;
    }
    if (source.ends_with(".npz")) {
      add_all(source, read_npz_);
      return true;
    }
    for (std::size_t index = 0; index < names_.size(); ++index) {
      const std::string prefix = names_[index] + "=";
      if (source.starts_with(prefix)) {
        set(index, number_or_file(source.substr(prefix.size())));
        return true;
      }
    }
    return false;
  }

  void add_next(const std::string& path) {
    const auto next = std::ranges::find(given_, false, &std::optional<Array>::has_value);
    if (next == given_.end()) {
      fail(Error::Kind::argument, "{}: no input is left for it; the graph has {}", path,
           names_.size());
    }
    *next = read_npy(path);
  }

  std::vector<std::optional<Array>> take() { return std::move(given_); }

 private:
  /// Files of weights often hold more than a graph uses, so only a file with no match is an error.
  void add_all(const std::string& path, BundleReader read) {
    const auto [tensors, unreadable] = read(
        path, [this](const std::string& name) { return std::ranges::count(names_, name) > 0; });
    if (!unreadable.empty()) {
      fail(Error::Kind::unsupported, "{}: {}", path, unreadable.begin()->second);
    }
    if (tensors.empty()) {
      fail(Error::Kind::argument, "{}: none of its tensors has the name of an input", path);
    }
    for (const auto& [name, tensor] : tensors) {
      set(std::ranges::find(names_, name) - names_.begin(), tensor);
    }
  }

  void set(std::size_t index, Array value) {
    if (std::exchange(given_[index], std::move(value))) {
      fail(Error::Kind::argument, "input {} is given twice", ir::excerpt(names_[index]));
    }
  }

  std::span<const std::string> names_;
  BundleReader read_npz_;
  std::vector<std::optional<Array>> given_;
};

}  // namespace

ExitStatus exit_status_of(std::string_view program, const std::function<ExitStatus()>& command) {
  const auto report = [&](const char* message, ExitStatus status) {
    std::cerr << program << ": " << message << '\n';
    return status;
  };
  try {
    const ExitStatus status = command();
    return std::cout.flush() ? status : report("cannot write to standard output", bad_input);
  } catch (const Error& error) {
    return report(error.what(), error.kind() == Error::Kind::internal ? internal_fault : bad_input);
  } catch (const std::bad_alloc&) {
    return report("out of memory", bad_input);
  } catch (const std::exception& error) {
    return report(error.what(), internal_fault);
  }
}

Array number_array(DType dtype, std::int64_t bits) {
  Array number = Array::allocate(dtype, {}, {});
  std::memcpy(number.data, &bits, size_of(dtype));
  number.is_number = true;
  return number;
}

std::vector<std::optional<Array>> read_inputs(std::span<const std::string> names,
                                              std::span<const std::string> sources,
                                              BundleReader read_npz) {
  InputList list(names, read_npz);
  std::vector<std::string> unnamed;
  for (const std::string& source : sources) {
    if (!list.add_by_name(source)) {
      unnamed.push_back(source);
    }
  }
  for (const std::string& path : unnamed) {
    list.add_next(path);
  }
  return list.take();
}

void check_output_paths(std::span<const std::string> paths, std::size_t outputs) {
  const auto bundles = std::ranges::count_if(paths, is_safetensors);
  const bool fits = bundles > 0 ? paths.size() == 1 : paths.empty() || paths.size() == outputs;
  if (!fits) {
    fail(Error::Kind::argument,
         "--output takes one .safetensors file, or a .npy file for each of the graph's {} outputs",
         outputs);
  }
  std::set<std::filesystem::path> targets;
  for (const std::string& path : paths) {
    const std::string suffix = std::filesystem::path(path).extension();
    if (!suffix.empty() && suffix != ".npy" && !is_safetensors(path)) {
      fail(Error::Kind::argument, "{}: --output writes .npy and .safetensors files, but not {}",
           path, suffix);
    }
    check_writable(path);
    std::error_code missing;
    const auto target = std::filesystem::weakly_canonical(std::filesystem::absolute(path), missing);
    if (!std::filesystem::is_other(target, missing) && !targets.insert(target).second) {
      fail(Error::Kind::argument, "{}: --output names this file twice", path);
    }
  }
}

void write_outputs(std::span<const std::string> paths, std::span<const std::string> names,
                   std::span<const Array> outputs) {
  NamedArrays bundle;
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const std::string& name = names[index];
    if (paths.empty()) {
      std::cout << name << ": " << to_string(outputs[index].type());
      print_elements(std::cout, outputs[index]);
      std::cout << '\n';
    } else if (!is_safetensors(paths.front())) {
      write_npy(paths[index], outputs[index]);
    } else if (!bundle.emplace(name, outputs[index]).second) {
      fail(Error::Kind::argument, "two outputs are named '{}'; save them as .npy files", name);
    }
  }
  if (!paths.empty() && is_safetensors(paths.front())) {
    write_safetensors(paths.front(), bundle);
  }
}

}  // namespace frit::runtime
