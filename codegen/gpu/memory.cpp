#include "codegen/gpu/memory.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "ir/base/dtypes.h"

namespace frit::codegen::gpu {
namespace {

using ir::Expr;
using ir::SymInt;

constexpr int widest_bytes = 16;
constexpr int narrowest_bytes = 4;

/// Accesses to consecutive elements, as positions in a list of addresses.
using Lanes = std::vector<std::size_t>;

/// The terms of an index that are not known to be multiples of `count`.
SymInt uneven_terms(const SymInt& index, int count) {
  std::vector<ir::Term> terms(index.terms().begin(), index.terms().end());
  std::erase_if(terms, [count](const ir::Term& term) { return term.coefficient % count == 0; });
  return {0, std::move(terms)};
}

/// Symbolic sizes and strides are usually round numbers. Loop indices are not.
bool may_be_aligned(const SymInt& index, int count) {
  const SymInt uneven = uneven_terms(index, count);
  return std::ranges::all_of(uneven.terms(), [](const ir::Term& term) {
    return std::ranges::any_of(term.factors, [](const auto& factor) {
      bool is_size = true;
      ir::for_each_atom(SymInt(0, {ir::Term{1, {factor}}}), [&](const SymInt& part) {
        const ir::Atom::Kind kind = part.as_atom()->kind;
        is_size = is_size && kind != ir::Atom::Kind::axis && kind != ir::Atom::Kind::indirect;
      });
      return is_size;
    });
  });
}

/// Takes the runs of `count` elements that start on a multiple of it out of `by_offset`.
void take_packs(std::multimap<std::int64_t, std::size_t>& by_offset, int count,
                std::vector<Lanes>& packs) {
  for (auto first = by_offset.begin(); first != by_offset.end();) {
    const std::int64_t start = first->first;
    bool is_whole = start % count == 0;
    for (int lane = 1; is_whole && lane < count; ++lane) {
      is_whole = by_offset.contains(start + lane);
    }
    if (!is_whole) {
      ++first;
      continue;
    }
    Lanes& lanes = packs.emplace_back();
    for (int lane = 0; lane < count; ++lane) {
      lanes.push_back(by_offset.extract(by_offset.lower_bound(start + lane)).mapped());
    }
    first = by_offset.lower_bound(start);
  }
}

struct Grouping {
  std::vector<Lanes> packs;
  Lanes singles;
};

Grouping group(std::span<const Expr> addresses) {
  struct Stream {
    Expr first;
    SymInt terms;
    std::multimap<std::int64_t, std::size_t> by_offset;
  };
  std::vector<Stream> streams;
  for (std::size_t position = 0; position < addresses.size(); ++position) {
    const Expr address = addresses[position];
    const SymInt terms = address->index - address->index.constant();
    auto stream = std::ranges::find_if(streams, [&](const Stream& each) {
      return each.first->slot == address->slot && each.first->dtype == address->dtype &&
             each.terms == terms;
    });
    if (stream == streams.end()) {
      stream = streams.insert(stream, {address, terms, {}});
    }
    stream->by_offset.emplace(address->index.constant(), position);
  }
  Grouping grouping;
  for (Stream& stream : streams) {
    const auto size = static_cast<int>(size_of(stream.first->dtype));
    for (int count = widest_bytes / size; count > 1 && count * size >= narrowest_bytes;
         count /= 2) {
      if (may_be_aligned(stream.terms, count)) {
        take_packs(stream.by_offset, count, grouping.packs);
      }
    }
    for (const auto& [offset, position] : stream.by_offset) {
      grouping.singles.push_back(position);
    }
  }
  return grouping;
}

/// An element of a pack, which holds halves two to a word.
std::string lane_of(const std::string& pack, std::size_t lane, DType dtype) {
  return ir::is_half(dtype)
             ? fmt::format("{}_half({}.lanes[{}])", lane % 2 == 0 ? "low" : "high", pack, lane / 2)
             : fmt::format("{}.lanes[{}]", pack, lane);
}

/// The word that holds two halves.
std::string pair_of(ValueWriter& writer, Expr low, Expr high) {
  const bool rounds_both = before_rounding(low) && before_rounding(high);
  const std::string first = writer.value(rounds_both ? before_rounding(low) : low);
  const std::string second = writer.value(rounds_both ? before_rounding(high) : high);
  return rounds_both ? fmt::format("to_{}_pair({}, {})", name_of(low->dtype), first, second)
                     : fmt::format("pair_of({}, {})", first, second);
}

/// Writes a choice between moving each pack whole and moving its lanes one by one.
class PackMover {
 public:
  enum class Direction : std::uint8_t { load, store };

  PackMover(ValueWriter& writer, std::span<const Expr> addresses, Direction direction)
      : writer_(writer), addresses_(addresses), direction_(direction) {}

  /// Declares the pack, and returns its name.
  std::string add(const Lanes& lanes, std::string_view contents) {
    const Expr first = addresses_[lanes[0]];
    const auto count = static_cast<int>(lanes.size());
    const SymInt uneven = uneven_terms(first->index, count);
    tests_.insert(fmt::format("starts_pack<{}>({}{})", count, writer_.base_of(first),
                              uneven == 0 ? "" : " + " + writer_.index(uneven).text));
    const std::string condition = writer_.value(first->operands[0]);
    for (const std::size_t lane : lanes) {
      if (const std::string own = writer_.value(addresses_[lane]->operands[0]); own != condition) {
        tests_.insert(fmt::format("({} == {})", condition, own));
      }
    }
    // The element is named before the branch, so that both arms can use the name.
    writer_.element(first);
    const std::string type = fmt::format("Pack<{}, {}>", memory_type(first->dtype), count);
    const std::string held =
        ir::is_half(first->dtype) ? fmt::format("Pack<u32, {}>", count / 2) : type;
    const Pack& pack = packs_.emplace_back(Pack{writer_.new_name("p"), type, held, lanes});
    writer_.line(fmt::format("{} {} = {{{}}};", held, pack.name, contents));
    return pack.name;
  }

  void finish() {
    if (packs_.empty()) {
      return;
    }
    {
      const ValueWriter::Scope wide(writer_, fmt::format("if ({})", fmt::join(tests_, " & ")));
      for (const Pack& pack : packs_) {
        move_whole(pack);
      }
    }
    const ValueWriter::Scope narrow(writer_, "else");
    for (const Pack& pack : packs_) {
      for (std::size_t lane = 0; lane < pack.lanes.size(); ++lane) {
        move_lane(pack, lane);
      }
    }
  }

 private:
  struct Pack {
    std::string name;
    /// Its type in memory, and in registers.
    std::string type;
    std::string held;
    Lanes lanes;
  };

  void move_whole(const Pack& pack) {
    const Expr first = addresses_[pack.lanes[0]];
    const std::string memory = fmt::format("*({}*)&{}", pack.type, writer_.element(first));
    const auto as = [&](const std::string& type, const std::string& value) {
      return pack.held == pack.type ? value : fmt::format("bitcast<{}>({})", type, value);
    };
    write_if(writer_, first,
             direction_ == Direction::load
                 ? fmt::format("{} = {};", pack.name, as(pack.held, memory))
                 : fmt::format("{} = {};", memory, as(pack.type, pack.name)));
  }

  void move_lane(const Pack& pack, std::size_t lane) {
    const Expr address = addresses_[pack.lanes[lane]];
    const std::string memory = writer_.element(address);
    const std::string registers = lane_of(pack.name, lane, address->dtype);
    if (direction_ == Direction::store) {
      write_if(writer_, address, fmt::format("{} = {};", memory, registers));
    } else if (ir::is_half(address->dtype)) {
      write_if(writer_, address,
               fmt::format("{}.lanes[{}] |= u32({}) << {};", pack.name, lane / 2, memory,
                           lane % 2 * 16));
    } else {
      write_if(writer_, address, fmt::format("{} = {};", registers, memory));
    }
  }

  ValueWriter& writer_;
  std::span<const Expr> addresses_;
  Direction direction_;
  std::set<std::string> tests_;
  std::vector<Pack> packs_;
};

void write_batch(ValueWriter& writer, const std::vector<Expr>& loads) {
  const Grouping grouping = group(loads);
  for (const std::size_t single : grouping.singles) {
    writer.value(loads[single]);
  }
  PackMover mover(writer, loads, PackMover::Direction::load);
  std::vector<std::string> names;
  names.reserve(grouping.packs.size());
  for (const Lanes& lanes : grouping.packs) {
    names.push_back(mover.add(lanes, ""));
  }
  mover.finish();
  for (std::size_t pack = 0; pack < names.size(); ++pack) {
    const Lanes& lanes = grouping.packs[pack];
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
      const Expr load = loads[lanes[lane]];
      writer.define(load, lane_of(names[pack], lane, load->dtype));
    }
  }
}

}  // namespace

void write_loads(ValueWriter& writer, std::span<const Expr> values) {
  // A value's depth is the number of dependent loads that it waits for. An accumulator is not
  // available ahead of time, and so has the depth `never`.
  constexpr int never = INT32_MAX;
  std::unordered_map<int, int> waits;
  std::map<int, std::vector<Expr>> batches;
  for (const Expr value : ir::reachable(values)) {
    int wait = 0;
    if (!writer.is_known(value)) {
      wait = value->kind == ir::ExprNode::Kind::accumulator ? never : 0;
      for (const Expr operand : value->operands) {
        wait = std::max(wait, waits.at(operand->id));
      }
      if (value->kind == ir::ExprNode::Kind::load && wait != never) {
        batches[wait++].push_back(value);
      }
    }
    waits.emplace(value->id, wait);
  }
  for (const auto& [wait, loads] : batches) {
    write_batch(writer, loads);
  }
}

void write_stores(ValueWriter& writer, std::span<const ir::Store> stores) {
  std::vector<Expr> addresses;
  std::ranges::transform(stores, std::back_inserter(addresses), &ir::Store::address);
  const Grouping grouping = group(addresses);
  PackMover mover(writer, addresses, PackMover::Direction::store);
  for (const Lanes& lanes : grouping.packs) {
    std::vector<std::string> values;
    const bool has_halves = ir::is_half(stores[lanes[0]].value->dtype);
    for (std::size_t lane = 0; lane < lanes.size(); lane += has_halves ? 2 : 1) {
      const Expr value = stores[lanes[lane]].value;
      values.push_back(has_halves ? pair_of(writer, value, stores[lanes[lane + 1]].value)
                                  : writer.value(value));
    }
    mover.add(lanes, fmt::format("{{{}}}", fmt::join(values, ", ")));
  }
  mover.finish();
  for (const std::size_t single : grouping.singles) {
    const std::string element = writer.element(addresses[single]);
    write_if(writer, addresses[single],
             fmt::format("{} = {};", element, writer.value(stores[single].value)));
  }
}

void write_if(ValueWriter& writer, Expr address, const std::string& statement) {
  const Expr condition = address->operands[0];
  writer.line(ir::is_true(condition)
                  ? statement
                  : fmt::format("if ({}) {}", writer.value(condition), statement));
}

}  // namespace frit::codegen::gpu
