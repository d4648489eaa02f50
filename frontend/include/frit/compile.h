#pragma once

#include <frit/detail/leaves.h>
#include <frit/tensor.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace frit {

/// Axes of one argument that are symbolic from the first compile on.
struct DynamicAxes {
  /// Counts the tensors among the arguments from 0, those inside containers included.
  std::size_t tensor = 0;
  std::vector<std::int64_t> axes = {};
};

struct Options {
  /// Makes every size of the arguments symbolic at once. Otherwise a size is static until it
  /// changes.
  bool dynamic = false;
  std::vector<DynamicAxes> dynamic_axes = {};
  /// 0 stands for OpenMP's own count, within the process's CPU quota.
  int threads = 0;
  /// A call that would need more variants than this warns, once, and runs eagerly.
  int max_variants = 16;
  /// Makes that an error instead.
  bool raise_at_max_variants = false;
  /// Computes once what depends only on captured tensors, and packs them for matrix products. That
  /// is done again when a frit op writes one of them, but no other write is seen.
  bool freeze = false;
};

struct SaveOptions {
  /// Keeps the file name, line and text of the code that made each op, where they are known.
  bool sources = false;
};

struct Stats {
  struct Phase {
    std::string name;
    double seconds = 0;
  };

  int compiles = 0;
  /// Kernels and matrix products that one call of the newest variant launches.
  int kernels = 0;
  /// Calls that ran eagerly: past `max_variants`, or because a written input overlapped another.
  std::int64_t eager_calls = 0;
  /// Summed over all compiles, in the order in which the phases run.
  std::vector<Phase> phases;
  double compile_seconds = 0;
  /// Why the last compile could not use the variant before it. Empty after the first.
  std::string recompile_reason;
};

namespace frontend {
class VariantCache;
}  // namespace frontend

namespace detail {

using Body = std::function<Leaves(const Leaves& arguments)>;

/// A compiled function, less its C++ signature. The body is given with each call, and runs only
/// when there is something to trace or the call is eager.
class Function {
 public:
  Function() = default;
  explicit Function(Options options);

  [[nodiscard]] Leaves call(const Body& body, const Leaves& arguments) const;
  /// Overwrites the tensors of `results`.
  void call_into(const Body& body, Leaves arguments, const Leaves& results) const;
  void prepare(const Body& body, const Leaves& arguments) const;
  [[nodiscard]] std::string dump(std::string_view stage) const;
  void save(const std::string& path, const std::vector<std::string>& names, LeafNamer of_arguments,
            LeafNamer of_results, SaveOptions options) const;
  [[nodiscard]] Stats stats() const;
  void reset() const;

  [[nodiscard]] frontend::VariantCache& cache() const;

 private:
  std::shared_ptr<frontend::VariantCache> cache_;
};

struct CompiledAccess;

}  // namespace detail

template <class Signature>
class Compiled;

/// A function that is traced and compiled when first called, and again when a call breaks what the
/// compiled variants assume. Copies share their variants. Any number of threads may call it.
template <class Result, class... Parameters>
class Compiled<Result(Parameters...)> {
 public:
  /// Holds no function; using it raises.
  Compiled() = default;

  template <std::invocable<Parameters&...> Callable>
    requires(!std::same_as<Callable, Compiled>)
  explicit Compiled(Callable callable, Options options = {})
      : function_(std::move(options)), body_(make_body(std::move(callable))) {}

  Result operator()(const Parameters&... arguments) const {
    return detail::from_leaves<Result>(function_.call(body_, detail::leaves_of(arguments...)));
  }

  /// Stores the results in the caller's tensors, which must have their sizes and dtypes.
  template <class Given = Result>
  void into(const std::type_identity_t<Given>& results, const Parameters&... arguments) const {
    function_.call_into(body_, detail::leaves_of(arguments...), detail::leaves_of<Result>(results));
  }

  /// Compiles for arguments like these, without running. They may come from `Tensor::meta`.
  void prepare(const Parameters&... arguments) const {
    function_.prepare(body_, detail::leaves_of(arguments...));
  }

  /// One stage of the newest variant: graph, decomposed, loops, llvm, asm, json or dot; or its
  /// GPU code: cuda, hip or ptx, for which an architecture may be named, as in "ptx:sm_80".
  /// The stage "html" is a page that explains every variant, with the last `profile` of each.
  [[nodiscard]] std::string dump(std::string_view stage) const { return function_.dump(stage); }
  /// Writes the newest variant, with the tensors that it captured, as one file for `frit::load`.
  /// `names` are those of the parameters, which are otherwise arg0, arg1 and so on.
  void save(const std::string& path, const std::vector<std::string>& names = {},
            SaveOptions options = {}) const {
    function_.save(path, names,
                   detail::named_leaves<std::tuple<std::remove_cvref_t<Parameters>...>>,
                   detail::named_leaves<Result>, options);
  }
  [[nodiscard]] Stats stats() const { return function_.stats(); }
  /// Drops every variant, with the tensors that it captured, and the statistics.
  void reset() const { function_.reset(); }

 private:
  friend detail::CompiledAccess;

  template <class Callable>
  static detail::Body make_body(Callable callable) {
    return [shared = std::make_shared<Callable>(std::move(callable))](const detail::Leaves& given) {
      auto arguments = detail::from_leaves<std::tuple<std::remove_cvref_t<Parameters>...>>(given);
      if constexpr (std::is_void_v<Result>) {
        std::apply(*shared, arguments);
        return detail::Leaves{};
      } else {
        return detail::leaves_of<Result>(std::apply(*shared, arguments));
      }
    };
  }

  detail::Function function_;
  detail::Body body_;
};

namespace detail {

template <class Result, class... Parameters>
Compiled<std::remove_cvref_t<Result>(std::remove_cvref_t<Parameters>...)> compiled_type(
    const std::function<Result(Parameters...)>&);

}  // namespace detail

/// Wraps a function or a lambda. For a generic lambda, name the signature and construct `Compiled`.
template <class Callable>
auto compile(Callable callable, Options options = {}) {
  using Type = decltype(detail::compiled_type(std::function(callable)));
  return Type(std::move(callable), std::move(options));
}

}  // namespace frit
