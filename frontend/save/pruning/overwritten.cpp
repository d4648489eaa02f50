// Follows one call through the memory of the weights that it writes, element by element. An element
// matters only if the call may read it before it has surely been overwritten.

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "frontend/save/pruning/prune.h"
#include "frontend/save/pruning/rewriter.h"
#include "frontend/save/pruning/storages.h"
#include "frontend/trace/subgraph.h"
#include "ir/ops/indexing/scatter.h"
#include "ir/types/layout.h"
#include "passes/graph/storages.h"
#include "runtime/eager/elements.h"

namespace frit::frontend::pruning {
namespace {

using ir::Node;
using ir::TensorType;
using ir::ValueId;
using runtime::Array;

/// What has happened first to each element of the memory that some weights span.
class Marks {
 public:
  /// The weights are in the order of their addresses.
  explicit Marks(const std::vector<const Array*>& weights)
      : dtype_(weights.front()->dtype),
        width_(static_cast<std::int64_t>(size_of(dtype_))),
        begin_(weights.front()->data + byte_range(*weights.front()).begin) {
    std::byte* end = begin_;
    for (const Array* weight : weights) {
      end = std::max(end, weight->data + byte_range(*weight).end);
    }
    marks_.resize((end - begin_) / width_, Mark::untouched);
  }

  /// Each `view` is of the weight, and has its dtype and a constant layout.
  void read(const Array& weight, const TensorType& view) {
    change(weight, view, Mark::untouched, Mark::needed);
  }
  void write(const Array& weight, const TensorType& view) {
    change(weight, view, Mark::untouched, Mark::overwritten);
  }
  void read_but_for(const Array& weight, const TensorType& view, const TensorType& part) {
    change(weight, part, Mark::untouched, Mark::spared);
    read(weight, view);
    change(weight, part, Mark::spared, Mark::untouched);
  }

  [[nodiscard]] std::int64_t needed() const { return std::ranges::count(marks_, Mark::needed); }

  /// Points the weights at a copy of their memory that has zeros for all that is not needed.
  void keep_needed(const std::vector<Array*>& weights) const {
    if (needed() == std::ssize(marks_)) {
      return;
    }
    const Array copy = Array::allocate(dtype_, {std::ssize(marks_)}, {1});
    std::memset(copy.data, 0, marks_.size() * width_);
    for (std::int64_t element = 0; element < std::ssize(marks_); ++element) {
      if (marks_[element] == Mark::needed) {
        std::memcpy(copy.data + (element * width_), begin_ + (element * width_), width_);
      }
    }
    for (Array* weight : weights) {
      weight->data = copy.data + (weight->data - begin_);
      weight->owner = copy.owner;
    }
  }

 private:
  enum class Mark : std::uint8_t { untouched, needed, overwritten, spared };

  void change(const Array& weight, TensorType view, Mark from, Mark to) {
    const Array all{.dtype = DType::u8, .data = reinterpret_cast<std::byte*>(marks_.data())};
    view.dtype = DType::u8;
    view.offset = view.offset + ((weight.data - begin_) / width_);
    runtime::eager::for_each_run({all.view(view)}, [&](std::span<const runtime::eager::Run> runs) {
      for (std::int64_t element = 0; element < runs[0].count; ++element) {
        Mark& mark = *reinterpret_cast<Mark*>(runs[0].data + (element * runs[0].byte_step));
        mark = mark == from ? to : mark;
      }
    });
  }

  DType dtype_;
  std::int64_t width_;
  std::byte* begin_;
  std::vector<Mark> marks_;
};

bool share_whole_elements(const std::vector<const Array*>& weights) {
  const Array& first = *weights.front();
  return std::ranges::all_of(weights, [&](const Array* weight) {
    const auto width = static_cast<std::int64_t>(size_of(first.dtype));
    return weight->dtype == first.dtype && (weight->data - first.data) % width == 0;
  });
}

class Walk {
 public:
  explicit Walk(const ModelFile& model)
      : model_(model),
        graph_(model.saved.graph),
        storages_(model),
        bases_(passes::find_bases(graph_)) {
    for (const ValueId input : graph_.inputs()) {
      const Storage& storage = storages_[input];
      if (storage.base != input || storage.last_write == 0 || storage.weights.empty()) {
        continue;
      }
      std::vector<const Array*> weights;
      weights.reserve(storage.weights.size());
      for (const ValueId weight : storage.weights) {
        weights.push_back(weight_of(model, weight));
      }
      if (share_whole_elements(weights)) {
        marks_.emplace(input, weights);
      }
    }
  }

  ModelFile run() && {
    for (const Node& node : graph_.nodes()) {
      visit(node);
    }
    ModelFile zeroed = model_;
    std::set<ValueId> temporaries;
    for (const auto& [base, marks] : marks_) {
      const Storage& storage = storages_[base];
      const TensorType& type = graph_.type_of(base);
      if (marks.needed() == 0 && storage.weights.size() == 1 && storage.times_returned == 0 &&
          is_dense(type) && type.names.empty()) {
        temporaries.insert(base);
        continue;
      }
      std::vector<Array*> weights;
      weights.reserve(storage.weights.size());
      for (const ValueId weight : storage.weights) {
        weights.push_back(&*zeroed.weights[input_position(graph_, weight.node)]);
      }
      marks.keep_needed(weights);
    }
    return Rewriter::rewrite(zeroed, [&](Rewriter& rewriter, std::uint32_t index) {
      return temporaries.contains({index})
                 ? Rewriter::Results{rewriter.add_zeros_like(graph_.type_of({index}))}
                 : rewriter.copy(index);
    });
  }

 private:
  void visit(const Node& node) {
    const std::span<const ValueId> operands = node.call.operands;
    if (operands.empty()) {
      return;
    }
    for (const ValueId operand : operands.subspan(1)) {
      read(operand);
    }
    const ValueId first = operands.front();
    if (is_write(node)) {
      write(first);
    } else if (is_scatter_into_view(node) && marks_of(first) != nullptr && is_followed(first)) {
      const auto call = node.call.map([this](ValueId operand) { return graph_.type_of(operand); });
      marks_of(first)->read_but_for(weight_under(first), call.operands.front(),
                                    ir::filled_view(call, call.operands.front()));
    } else if (!node.is_view || may_become_copy(node)) {
      read(first);
    }
  }

  static bool is_scatter_into_view(const Node& node) {
    const std::string_view name =
        node.kind == Node::Kind::call ? node.call.op->name : std::string_view();
    return (name == "slice_scatter" || name == "select_scatter") && !has_symbolic_argument(node);
  }

  /// Whether a view of the trace may be a copy in a call with other sizes.
  [[nodiscard]] bool may_become_copy(const Node& node) const {
    return node.call.op->traits.may_copy &&
           !ir::has_constant_layout(graph_.type_of(node.call.operands.front()));
  }

  void read(ValueId value) {
    Marks* const marks = marks_of(value);
    if (marks == nullptr || !is_new(value)) {
      return;
    }
    while (!is_followed(value)) {
      value = graph_.node_of(value).call.operands.front();
    }
    marks->read(weight_under(value), graph_.type_of(value));
  }

  void write(ValueId value) {
    if (Marks* const marks = marks_of(value); marks && is_new(value) && is_followed(value)) {
      marks->write(weight_under(value), graph_.type_of(value));
    }
  }

  /// A second access to the same elements changes no mark, even if symbols say which they are.
  bool is_new(ValueId value) {
    std::vector<TensorType>& views = accessed_[bases_[value]];
    if (std::ranges::count(views, graph_.type_of(value)) > 0) {
      return false;
    }
    views.push_back(graph_.type_of(value));
    return true;
  }

  /// Whether the marks can tell which elements the view has.
  [[nodiscard]] bool is_followed(ValueId view) const {
    const TensorType& type = graph_.type_of(view);
    return ir::has_constant_layout(type) && type.dtype == weight_under(view).dtype;
  }

  [[nodiscard]] const Array& weight_under(ValueId view) const {
    return *weight_of(model_, bases_[view]);
  }

  /// Null unless the value is a view of a weight that is written.
  Marks* marks_of(ValueId value) {
    const auto found = marks_.find(storages_[value].base);
    const bool is_view = weight_of(model_, bases_[value]) != nullptr;
    return found != marks_.end() && is_view ? &found->second : nullptr;
  }

  const ModelFile& model_;
  const ir::Graph& graph_;
  Storages storages_;
  /// The base of each value in the traced graph, where overlapping weights count as separate.
  ir::ValueMap<ValueId> bases_;
  /// By storage.
  std::map<ValueId, Marks> marks_;
  /// By weight.
  std::map<ValueId, std::vector<TensorType>> accessed_;
};

}  // namespace

ModelFile drop_overwritten_data(const ModelFile& model) {
  return Walk(model).run();
}

}  // namespace frit::frontend::pruning
