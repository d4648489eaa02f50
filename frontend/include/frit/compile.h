#pragma once

#include <frit/detail/leaves.h>
#include <frit/detail/parameters.h>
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
  /// is done again when a frit op writes one of them, or other code changes the whole of one.
  bool freeze = false;
  /// Your promise that the function assigns nothing that it captured, and that none of it changes
  /// but for the elements of captured tensors. Its body then runs once for each variant, and not on
  /// each call.
  bool trace_once = false;
  /// Your promise that the body uses no plain pointer to the memory of its tensors. Ops on memory
  /// that you wrapped, or whose `data()` you took, then cost what they cost on any other.
  bool no_pointer_access = false;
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

/// When a function's body runs, and what it may do.
struct Liveness {
  /// Whether it runs on each call. If not, it runs when there is something to trace or the call is
  /// eager.
  bool is_live = false;
  bool has_references = false;
};

/// A compiled function, less its C++ signature. The body is given with each call.
class Function {
 public:
  Function() = default;
  explicit Function(Options options, Liveness liveness = {});

  [[nodiscard]] Leaves call(const Body& body, const Leaves& arguments) const;
  /// Overwrites the tensors of `results`. What it returns is empty unless parameters were assigned.
  [[nodiscard]] Leaves call_into(const Body& body, Leaves arguments, const Leaves& results) const;
  void prepare(const Body& body, const Leaves& arguments) const;
  [[nodiscard]] std::string dump(std::string_view stage) const;
  /// The same, but a graph file is made to stand alone, as a saved model is.
  [[nodiscard]] std::string dump(const Body& body, std::string_view stage) const;
  /// A function to save: its newest variant is this one's, but holds all that the body captures.
  [[nodiscard]] Function standalone(const Body& body) const;
  void save(const std::string& path, const std::vector<std::string>& names, LeafNamer of_arguments,
            LeafNamer of_results, SaveOptions options) const;
  [[nodiscard]] Stats stats() const;
  void reset() const;

  [[nodiscard]] frontend::VariantCache& cache() const;
  [[nodiscard]] const Liveness& liveness() const { return liveness_; }

 private:
  std::shared_ptr<frontend::VariantCache> cache_;
  Liveness liveness_;
};

struct CompiledAccess;

}  // namespace detail

template <class Signature>
class Compiled;

/// A function whose ops are compiled when it is first called, and again when a call differs from
/// all the compiled variants. Its body runs on each call, to follow what it captures, and its ops
/// run as compiled code when the body returns. Copies share their variants. Any number of threads
/// may call it, if they could call the plain function.
template <class Result, class... Parameters>
class Compiled<Result(Parameters...)> {
 public:
  /// Holds no function; using it raises.
  Compiled() = default;

  template <std::invocable<Parameters&...> Callable>
    requires(!std::same_as<Callable, Compiled>)
  explicit Compiled(Callable callable, const Options& options = {})
      : function_(options, {!options.trace_once, Invoker::has_references}),
        plain_(Invoker::erase(std::move(callable))),
        body_(Invoker::on_copies(plain_)) {}

  Result operator()(detail::Given<Parameters>... arguments) const {
    const detail::Leaves leaves = detail::leaves_of(detail::given_value(arguments)...);
    if (!function_.liveness().is_live) {
      return Invoker::unpack(function_.call(body_, leaves), detail::given_value(arguments)...);
    }
    const auto body = Invoker::on_originals(*plain_, leaves, detail::given_value(arguments)...);
    return detail::from_leaves<Result>(function_.call(std::cref(body), leaves));
  }

  /// Stores the results in the caller's tensors, which must have their sizes and dtypes.
  template <class Stored = Result>
  void into(const std::type_identity_t<Stored>& results,
            detail::Given<Parameters>... arguments) const {
    const detail::Leaves leaves = detail::leaves_of(detail::given_value(arguments)...);
    const auto body = [&](const detail::Leaves& given) {
      return function_.liveness().is_live
                 ? Invoker::on_originals(*plain_, leaves, detail::given_value(arguments)...)(given)
                 : body_(given);
    };
    detail::Leaves rest =
        function_.call_into(std::cref(body), leaves, detail::leaves_of<Result>(results));
    if (!rest.structure.empty()) {
      Invoker::unpack(std::move(rest), detail::given_value(arguments)...);
    }
  }

  /// Compiles for arguments like these, which may come from `Tensor::meta`. The body runs, but no
  /// element is written, and the tensor variables that it assigns are put back.
  void prepare(const std::remove_cvref_t<Parameters>&... arguments) const {
    function_.prepare(body_, detail::leaves_of(arguments...));
  }

  /// One stage of the newest variant: graph, decomposed, loops, llvm, asm, json or dot; or its
  /// GPU code: cuda, hip or ptx, for which an architecture may be named, as in "ptx:sm_80".
  /// The stage "html" is a page that explains every variant, with the last `profile` of each.
  [[nodiscard]] std::string dump(std::string_view stage) const {
    return function_.dump(body_, stage);
  }
  /// Writes the newest variant, with what the function captures now, as one file for `frit::load`.
  /// The body runs as in `prepare`. Raises if it assigns a captured tensor or a parameter.
  /// `names` are those of the parameters, which are otherwise arg0, arg1 and so on.
  void save(const std::string& path, const std::vector<std::string>& names = {},
            SaveOptions options = {}) const {
    function_.standalone(body_).save(
        path, names, detail::named_leaves<std::tuple<std::remove_cvref_t<Parameters>...>>,
        detail::named_leaves<Result>, options);
  }
  [[nodiscard]] Stats stats() const { return function_.stats(); }
  /// Drops every variant, and the statistics.
  void reset() const { function_.reset(); }

 private:
  friend detail::CompiledAccess;

  using Invoker = detail::Invoker<Result, Parameters...>;

  detail::Function function_;
  std::shared_ptr<const typename Invoker::Plain> plain_;
  detail::Body body_;
};

namespace detail {

template <class Result, class... Parameters>
Compiled<std::remove_cvref_t<Result>(Held<Parameters>...)> compiled_type(
    const std::function<Result(Parameters...)>&);

}  // namespace detail

/// Wraps a function or a lambda. For a generic lambda, name the signature and construct `Compiled`.
template <class Callable>
auto compile(Callable callable, const Options& options = {}) {
  constexpr bool has_one_signature = requires { std::function(callable); };
  static_assert(
      has_one_signature,
      "frit::compile cannot tell the parameters of a generic lambda or an overloaded "
      "function. Write their types, as in [](frit::Tensor x) {...}, or name the signature: "
      "frit::Compiled<frit::Tensor(frit::Tensor)> f([](auto x) {...})");
  if constexpr (has_one_signature) {
    using Type = decltype(detail::compiled_type(std::function(callable)));
    return Type(std::move(callable), options);
  }
}

}  // namespace frit
