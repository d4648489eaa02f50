#include "runtime/cpu/matmul/bounded_bytes.h"

#include <bit>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "runtime/core/allocator.h"
#include "runtime/core/rounding.h"
#include "runtime/core/threads.h"

namespace frit::runtime::matmuls {
namespace {

using Kind = MicrokernelShape::Kind;
using Group = BoundedBytes::Group;
using Plan = BoundedBytes::Plan;

constexpr int64_t word = 4;
constexpr int64_t line_bytes = ExcessLine::bytes;
constexpr int64_t sampled_lines = 16;

// Cycles on a Zen 3. These are for one word of the left operand and eight columns.
constexpr double unbounded_cycles = 1.85;
constexpr double pair_cycles = 1.1;
constexpr double four_cycles = 0.92;
constexpr double excess_cycles = 1.8;
constexpr double floor_cycles = 1.5;
// And these are for splitting: a word, an excess, and a call.
constexpr double splitting_cycles = 0.6;
constexpr double listing_cycles = 12;
constexpr double starting_cycles = 4000;

/// The elements along K that are adjacent in the left operand.
int64_t run_elements(const MatmulCall& call) {
  int64_t elements = call.k;
  if (call.convolution) {
    for (const Slide& slide : call.convolution->slides) {
      elements /= slide.taps;
    }
  }
  return elements;
}

/// Whether every run of K starts and ends at a multiple of so many bytes of the left operand.
bool is_aligned(const MatmulCall& call, int64_t bytes) {
  const auto outer = call.left.strides.first(call.left.strides.size() - 1);
  return call.left.strides.back() == 1 && run_elements(call) % bytes == 0 &&
         std::ranges::all_of(outer, [&](int64_t step) { return step >= 0 && step % bytes == 0; });
}

/// From the first byte of the left operand to its last. It is empty if the call cannot split them.
std::span<const std::byte> splittable_bytes(const MatmulCall& call) {
  if (!call.kernels->tiling.bounds_bytes || !call.is_packed || call.m == 0 || call.n == 0 ||
      call.k == 0 || !is_aligned(call, word)) {
    return {};
  }
  const std::span<const int64_t> strides = call.left.strides;
  if (!call.convolution) {
    return {call.left.data, static_cast<std::size_t>((call.m - 1) * strides[0] + call.k)};
  }
  int64_t bytes = run_elements(call) * call.convolution->groups;
  int64_t samples = call.m;
  for (std::size_t axis = 1; const Slide& slide : call.convolution->slides) {
    if (slide.size == 0) {
      return {};
    }
    bytes += (slide.size - 1) * strides[axis++];
    samples /= slide.outputs;
  }
  return {call.left.data, static_cast<std::size_t>(bytes + (samples - 1) * strides[0])};
}

void split_lines(const MatmulKernels& kernels, Group group, const ByteSplit& arguments) {
  kernels[{group == Group::four ? Kind::split_fours : Kind::split_pairs}](&arguments);
}

/// Some lines from all over a left operand.
class Sample {
 public:
  /// There must be at least as many lines as are sampled.
  explicit Sample(std::span<const std::byte> left) {
    // An odd step meets all the channels, of which there is often a power of two.
    const int64_t step = (std::ssize(left) / line_bytes / sampled_lines - 1) | 1;
    for (int64_t line = 0; line < sampled_lines; ++line) {
      std::memcpy(&bytes_[line * line_bytes], &left[(line * step + step / 2) * line_bytes],
                  line_bytes);
    }
  }

  [[nodiscard]] int mean() const {
    const auto add = [](int sum, std::byte byte) { return sum + std::to_integer<int>(byte); };
    return std::accumulate(bytes_.begin(), bytes_.end(), 0, add) / static_cast<int>(bytes_.size());
  }

  [[nodiscard]] double excess_in_word(const MatmulKernels& kernels, Plan plan) const {
    Bytes bounded;
    std::array<ExcessLine, sampled_lines> lines{};
    split_lines(kernels, plan.group,
                {bytes_.data(), bounded.data(), lines.data(), sampled_lines, plan.floor});
    const auto add = [](int64_t sum, const ExcessLine& line) { return sum + line.rank; };
    const int64_t count = std::accumulate(lines.begin(), lines.end(), int64_t{0}, add);
    return static_cast<double>(count * word) / sizeof(Bytes);
  }

 private:
  using Bytes = std::array<std::byte, sampled_lines * line_bytes>;
  Bytes bytes_{};
};

/// Estimates the cycles of some calls that share a left operand.
class Costs {
 public:
  Costs(std::span<const MatmulCall> calls, int64_t left_bytes)
      : words_(static_cast<double>(ceil_div(left_bytes, word))),
        // Each block of rows sums the columns again, for the floor.
        block_rows_(static_cast<double>(std::min<int64_t>(calls.front().m, 128))) {
    for (const MatmulCall& call : calls) {
      work_ += static_cast<double>(call.m) *
               static_cast<double>(ceil_div(call.k, word) * ceil_div(call.n, 8));
    }
  }

  [[nodiscard]] double unbounded() const { return work_ * unbounded_cycles; }
  [[nodiscard]] double of_splitting() const { return starting_cycles + words_ * splitting_cycles; }
  /// Once the operand has been split.
  [[nodiscard]] double of(Plan plan, double excess_in_word) const {
    const double each = (plan.group == Group::four ? four_cycles : pair_cycles) +
                        (plan.floor > 0 ? floor_cycles / block_rows_ : 0);
    return work_ * each + excess_in_word * (work_ * excess_cycles + words_ * listing_cycles);
  }

 private:
  double words_;
  double block_rows_;
  /// Words of the left operand, times eights of columns.
  double work_ = 0;
};

std::optional<Plan> choose_plan(std::span<const MatmulCall> calls, std::span<const std::byte> left,
                                const Costs& costs) {
  double least = costs.unbounded() - costs.of_splitting();
  if (least <= costs.of({}, 0) || std::ssize(left) < sampled_lines * line_bytes) {
    return std::nullopt;
  }
  const Sample sample(left);
  const int mean = sample.mean();
  // One byte falls below the floor more easily than a group passes the limit, so the floor puts the
  // mean a little above the middle of each byte's share.
  std::array<Plan, 4> plans{
      {{Group::pair, 0}, {Group::pair, mean - 76}, {Group::four, 0}, {Group::four, mean - 38}}};
  const auto holds_fours = [](const MatmulCall& call) { return is_aligned(call, 2 * word); };
  std::optional<Plan> best;
  for (const Plan plan : std::span(plans).first(std::ranges::all_of(calls, holds_fours) ? 4 : 2)) {
    if (plan.floor < 0) {
      continue;
    }
    const double cycles = costs.of(plan, sample.excess_in_word(*calls.front().kernels, plan));
    if (cycles < least) {
      least = cycles;
      best = plan;
    }
  }
  return best;
}

}  // namespace

BoundedBytes::BoundedBytes(Plan plan, int64_t line_count)
    : plan_(plan),
      bounded_(allocate(line_count * line_bytes)),
      lines_(allocate((line_count + 1) * sizeof(ExcessLine))) {
  lines()[line_count] = {};
}

void BoundedBytes::bound(const MatmulKernels& kernels, std::span<const std::byte> left,
                         int64_t begin, int64_t end) const {
  const auto bound_lines = [&](const std::byte* source, int64_t first, int64_t count) {
    split_lines(kernels, plan_.group,
                {source, bounded_.get() + first * line_bytes, lines() + first, count, floor()});
  };
  const int64_t whole_end = std::min(end, std::ssize(left) / line_bytes);
  if (begin < whole_end) {
    bound_lines(&left[begin * line_bytes], begin, whole_end - begin);
  }
  if (whole_end < end) {
    std::array<std::byte, line_bytes> last{};
    last.fill(static_cast<std::byte>(floor()));
    std::ranges::copy(left.subspan(whole_end * line_bytes), last.begin());
    bound_lines(last.data(), whole_end, 1);
  }
}

void BoundedBytes::list_excess(std::span<const std::byte> left, int64_t begin, int64_t end) const {
  constexpr int64_t lines_at_once = 64;
  std::array<std::uint16_t, lines_at_once * line_bytes + 1> offsets;
  for (int64_t first = begin; first < end; first += lines_at_once) {
    // How many bits a mask has is hard to predict, so they are taken two at a time without a
    // branch. What is written for a bit that is not there is not counted.
    std::size_t count = 0;
    for (int64_t line = 0; line < std::min(lines_at_once, end - first); ++line) {
      std::uint64_t mask = lines()[first + line].mask;
      do {
        for (int turn = 0; turn < 2; ++turn) {
          const int bit = std::countr_zero(mask | std::uint64_t{1} << 63U);
          offsets[count] = static_cast<std::uint16_t>(line * line_bytes + bit);
          count += mask != 0 ? 1 : 0;
          mask &= mask - 1;
        }
      } while (mask != 0);
    }
    Excess* next = excess() + lines()[first].rank;
    for (const std::uint16_t offset : std::span(offsets).first(count)) {
      const auto at = static_cast<std::size_t>(first * line_bytes + offset);
      const auto value = static_cast<std::int16_t>(std::to_integer<int>(left[at]) - floor() -
                                                   std::to_integer<int>(data()[at]));
      *next++ = {static_cast<std::uint32_t>(at / word), 1U << at % word * 8, {value, value}};
    }
  }
}

std::optional<BoundedBytes> BoundedBytes::split(std::span<const MatmulCall> calls, int threads) {
  const auto left = calls.empty() ? std::span<const std::byte>() : splittable_bytes(calls.front());
  const auto shares_left = [&](const MatmulCall& call) {
    const std::span<const std::byte> own = splittable_bytes(call);
    return own.data() == left.data() && own.size() == left.size();
  };
  if (left.empty() || !std::ranges::all_of(calls, shares_left)) {
    return std::nullopt;
  }
  const Costs costs(calls, std::ssize(left));
  const std::optional<Plan> plan = choose_plan(calls, left, costs);
  if (!plan) {
    return std::nullopt;
  }
  const int64_t line_count = ceil_div(std::ssize(left), line_bytes);
  BoundedBytes result(*plan, line_count);
  parallel_for(line_count, line_bytes / 2, threads, [&](int64_t begin, int64_t end, int) {
    result.bound(*calls.front().kernels, left, begin, end);
  });
  int64_t count = 0;
  for (ExcessLine& line : std::span(result.lines(), line_count + 1)) {
    count += std::exchange(line.rank, count);
  }
  // The sample may have been too hopeful.
  const double excess_in_word =
      static_cast<double>(count * word) / static_cast<double>(left.size());
  if (costs.of(*plan, excess_in_word) > costs.unbounded()) {
    return std::nullopt;
  }
  if (count > 0) {
    result.excess_ = allocate(count * sizeof(Excess));
    parallel_for(line_count, line_bytes / 2, threads,
                 [&](int64_t begin, int64_t end, int) { result.list_excess(left, begin, end); });
  }
  return result;
}

void BoundedBytes::prepare(const MatmulKernels& kernels) {
  const Tiling& tiling = kernels.tiling;
  kernels.prepare({Kind::split_pairs});
  kernels.prepare({Kind::split_fours});
  MicrokernelShape shape = tiling.shape(Kind::excess, 1, tiling.panel_columns);
  for (const int panels : {1, MicrokernelShape::most_panels}) {
    shape.panels = panels;
    kernels.prepare(shape);
  }
}

Kind BoundedBytes::kind() const {
  return plan_.group == Group::four ? Kind::bounded_fours : Kind::bounded_pairs;
}

const std::byte* floor_terms(const MatmulCall& call, Lines right, std::span<const KRun> runs) {
  const int floor = call.bounded->floor();
  if (floor == 0) {
    return nullptr;
  }
  static constexpr std::uint32_t ones = 0x01010101;
  thread_local std::vector<KRun> of_ones;
  thread_local std::vector<std::uint32_t> terms;
  of_ones.assign(runs.begin(), runs.end());
  for (KRun& run : of_ones) {
    run.left_offset = 0;
  }
  // The microkernels read whole vectors of them.
  const int lanes = call.kernels->tiling.lanes;
  terms.resize(ceil_div(right.count, lanes) * lanes);
  const RowPointers row{reinterpret_cast<const std::byte*>(&ones),
                        reinterpret_cast<std::byte*>(terms.data())};
  Panels panels(*call.kernels, Panels::Source::packed, right, call.k / word, 1, false);
  panels.bound(Kind::bounded_pairs, nullptr);
  panels.multiply({&row, 1}, 0, of_ones);
  for (std::uint32_t& term : terms) {
    term *= floor;
  }
  return row.sums;
}

void add_excess(const MatmulCall& call, Lines rows, Lines right, const KRun& run, Sums sums) {
  const BoundedBytes& left = *call.bounded;
  const int64_t start = rows.data + run.left_offset - left.data();
  const int64_t end = start + (rows.count - 1) * rows.step + run.length * word;
  if (left.lines()[start / line_bytes].rank == left.lines()[ceil_div(end, line_bytes)].rank) {
    return;
  }
  const Tiling& tiling = call.kernels->tiling;
  ExcessRows arguments{.lines = left.lines(),
                       .excess = left.excess(),
                       .start = start,
                       .run_bytes = run.length * word,
                       .row_step = rows.step,
                       .rows = rows.count,
                       .right_panel_step = tiling.panel_columns * right.step,
                       .sum_step = sums.step};
  for (int64_t column = 0; column < right.count;) {
    const int64_t rest = right.count - column;
    arguments.right = right.from_k(run.first).data + column * right.step;
    arguments.sums = sums.data + column * word;
    arguments.columns = std::min<int64_t>(rest, tiling.panel_columns);
    MicrokernelShape shape = tiling.shape(Kind::excess, 1, arguments.columns);
    if (rest >= int64_t{MicrokernelShape::most_panels} * tiling.panel_columns) {
      shape.panels = MicrokernelShape::most_panels;
    }
    (*call.kernels)[shape](&arguments);
    column += shape.panels * arguments.columns;
  }
}

}  // namespace frit::runtime::matmuls
