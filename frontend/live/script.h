#pragma once

// How a variant recognises, step by step, the tapes that it can run.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "frontend/compile/variant_cache.h"
#include "frontend/live/tape.h"

namespace frit::frontend::live {

/// The tape that a variant was compiled from, with the numbers that may differ from it, and the
/// types of its results in the variant's symbols.
struct Script {
  /// What one of the tape's numbers must be.
  struct Rule {
    enum class Kind : std::uint8_t {
      constant,    ///< Equal to `example`.
      formula,     ///< The value of `formula`.
      same_float,  ///< Equal to the float at position `scalar` of the arguments.
      input,       ///< Anything: it becomes the next scalar of the arguments.
    };
    Kind kind = Kind::constant;
    Word example = 0;
    ir::SymInt formula = {};
    std::size_t scalar = 0;
    /// A hash of how the body computed it, with the constants that it used.
    std::size_t fingerprint = 0;
  };

  struct Step {
    Extent end;
    /// How many of the guards can be checked once this step's inputs are known.
    std::size_t guards = 0;
    bool is_view = false;
  };

  std::vector<Word> words;
  std::vector<Rule> rules;
  std::vector<Step> steps;
  std::vector<Ref> outputs;
  /// Whether some of them are left in variables, and not returned.
  bool assigns = false;
  /// The type of each result. It mentions only symbols that are bound by the end of its step.
  std::vector<ir::TensorType> types;
  /// The variant's guards, in the order in which their symbols are bound.
  std::vector<ir::Guard> guards;
  /// How many of them mention the call's own arguments alone.
  std::size_t own_guards = 0;

  /// The call's own arguments, with meta tensors.
  detail::Leaves example;
  std::size_t destinations = 0;
};

/// Checks a growing tape against one variant's script. It binds the variant's symbols, and appends
/// the numbers that the variant takes as inputs to the tape's arguments.
class Follower {
 public:
  explicit Follower(Tape& tape) : tape_(tape) {}

  /// Null unless the tape agrees with a script so far.
  [[nodiscard]] const Script* script() const { return script_; }
  [[nodiscard]] const VariantCache::Match& match() const { return match_; }

  /// Checks the tape's new steps and, if `is_complete`, its outputs. On failure, the script is
  /// dropped, and `reason` says why if it is not null.
  bool advance(bool is_complete, std::string* reason = nullptr);
  /// The same from the tape's start, for another variant.
  bool follow(const std::shared_ptr<const Variant>& variant, bool is_complete,
              std::string* reason = nullptr);
  /// Follows the oldest that agrees, because the oldest know the most about their sizes.
  bool search(VariantCache::Variants variants, bool is_complete);
  void drop();

 private:
  bool check_step(std::string* reason);
  bool check_number(std::size_t position, std::string* reason);
  bool check_guards(std::size_t count, std::string* reason);
  bool check_end(std::string* reason) const;

  Tape& tape_;
  const Script* script_ = nullptr;
  /// Keeps the script alive.
  VariantCache::Match match_;
  /// How many steps and guards have been checked.
  std::size_t steps_ = 0;
  std::size_t guards_ = 0;
};

}  // namespace frit::frontend::live
