#pragma once

#include <frit/detail/leaves.h>

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "frontend/trace/trace.h"

namespace frit::frontend {

/// Finds what the sizes that depend on data are in the example call, by running the part of the
/// trace that leads to them. Guards, errors and cost models then treat them as any other size.
class ExampleSizes {
 public:
  ExampleSizes(const Trace& trace, const detail::Leaves& examples)
      : trace_(trace), examples_(examples) {}

  /// The value of an i64 of rank 0. None if it depends on a meta tensor.
  std::optional<std::int64_t> operator()(ir::ValueId count);

 private:
  using Values = std::map<std::uint32_t, std::vector<Tensor>>;

  [[nodiscard]] std::optional<runtime::Array> input_at(std::uint32_t placeholder) const;

  const Trace& trace_;
  const detail::Leaves& examples_;
  /// The results of the nodes that earlier counts needed, if none of those was a write.
  Values known_;
};

}  // namespace frit::frontend
