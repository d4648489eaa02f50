#include "frontend/aot/build.h"

#include <bit>

#include "codegen/cpu/aot/program_object.h"
#include "frontend/aot/project.h"
#include "frontend/aot/variants.h"
#include "frontend/aot/weight_store.h"
#include "ir/base/fail.h"
#include "ir/program/loops.h"

namespace frit::frontend::aot {
namespace {

namespace fs = std::filesystem;
namespace built = runtime::aot;

ir::Target target_named(const std::string& name) {
  const ir::Target target = ir::parse_target(name, codegen::cpu::host_target());
  if (!target.is_cpu()) {
    fail(Error::Kind::unsupported, "only code for a CPU can be built ahead of time, not for '{}'",
         name);
  }
  if (target.architecture == ir::Target::Architecture::aarch64 && target.features != 0) {
    fail(Error::Kind::argument, "the target '{}' gives AArch64 a feature of x86-64", name);
  }
  return target;
}

built::Input fixed_input(const std::string& name, const ir::Argument& value) {
  const auto number = [&](DType dtype, std::int64_t bits) {
    return built::Input{.name = name, .type = ir::TensorType::number(dtype), .fixed_bits = bits};
  };
  if (const auto* real = std::get_if<double>(&value)) {
    return number(DType::f64, std::bit_cast<std::int64_t>(*real));
  }
  const auto* integer = std::get_if<ir::SymInt>(&value);
  return integer != nullptr ? number(DType::i64, integer->constant())
                            : number(DType::boolean, std::get<bool>(value) ? 1 : 0);
}

class Describer {
 public:
  Describer(const detail::ModelState& model, const Plan& first, const ir::Target& target)
      : description_{.target = target, .file_guards = first.file_guards} {
    add_inputs(model, first.variant.signature);
    const std::vector<ir::Returned>& results = first.compilation.program.boundary.results;
    for (std::size_t index = 0; index < results.size(); ++index) {
      description_.outputs.push_back({model.outputs[index].name, results[index].type});
    }
  }

  void add(const Plan& plan, std::vector<std::size_t> kernels,
           const std::vector<std::optional<std::size_t>>& weights) {
    const ir::Program& program = plan.compilation.program;
    built::Variant variant{.guards = plan.variant.guards,
                           .symbol_count = plan.variant.traced.symbols.size(),
                           .sources = sources_of(plan.variant, weights),
                           .program = program,
                           .kernels = std::move(kernels)};
    for (const auto& nest : program.kernels) {
      variant.has_recurrence.push_back(nest->has_recurrence);
    }
    for (const ir::Destination& destination : program.boundary.destinations) {
      const built::Source source =
          destination.input ? variant.sources[*destination.input] : built::Source();
      if (source.kind == built::Source::Kind::input) {
        description_.inputs[source.index].is_written = true;
      }
    }
    description_.variants.push_back(std::move(variant));
  }

  built::Description take() { return std::move(description_); }

 private:
  /// The signature has a tensor for each argument that has a placeholder, and a scalar for each
  /// integer that may vary.
  void add_inputs(const detail::ModelState& model, const Signature& signature) {
    std::vector<built::Input>& inputs = description_.inputs;
    auto next_integer = signature.scalars.begin();
    for (const ir::Interface::Input& input : model.arguments) {
      if (!is_tensor_or_number(input.value)) {
        continue;
      }
      if (input.placeholder) {
        inputs_of_tensors_.push_back(inputs.size());
      }
      if (input.value && varying_integer(input) == nullptr) {
        inputs.push_back(fixed_input(input.name, *input.value));
      } else if (input.placeholder) {
        inputs.push_back({input.name, signature.tensors[inputs_of_tensors_.size() - 1].type});
      } else {
        const auto [value, symbol] = (next_integer++)->integer;
        inputs.push_back({input.name, ir::TensorType::number(DType::i64),
                          symbol ? ir::SymInt::symbol(*symbol, true) : value});
      }
    }
  }

  std::vector<built::Source> sources_of(const Variant& variant,
                                        const std::vector<std::optional<std::size_t>>& weights) {
    using Kind = built::Source::Kind;
    std::vector<built::Source> sources(weights.size());
    std::size_t random_keys = 0;
    std::size_t flow_keys = 0;
    for (std::size_t input = 0; input < sources.size(); ++input) {
      if (weights[input]) {
        sources[input] = {Kind::weight, *weights[input]};
      } else if (input >= variant.sources.size() || variant.may_freeze[input]) {
        sources[input] = {Kind::unused};
      } else if (const InputSource& source = variant.sources[input];
                 source.kind == InputSource::Kind::tensor_argument) {
        sources[input] = {Kind::input, inputs_of_tensors_[source.argument]};
      } else {
        ensure(source.kind == InputSource::Kind::random_key, "a model's floats are tensors");
        sources[input] = source.stream == KeyStream::flows
                             ? built::Source{Kind::flow_key, flow_keys++}
                             : built::Source{Kind::random_key, random_keys++};
      }
    }
    description_.random_keys = std::max(description_.random_keys, random_keys);
    description_.flow_keys = std::max(description_.flow_keys, flow_keys);
    return sources;
  }

  built::Description description_;
  /// For each tensor of the signature, its position among the inputs.
  std::vector<std::size_t> inputs_of_tensors_;
};

void make_folder(const fs::path& folder) {
  std::error_code error;
  if (fs::create_directories(folder, error); error) {
    fail(Error::Kind::io, "{}: cannot make this folder: {}", folder.string(), error.message());
  }
}

}  // namespace

std::string build(detail::ModelState& model, const fs::path& folder, const BuildOptions& options) {
  const ir::Target target = target_named(options.target);
  codegen::cpu::ProgramObject code(target);
  const Project project(folder, options.name);
  make_folder(folder);
  project.check_files();

  const Plans plans = make_plans(model, options.examples, target, options.fixes_sizes);
  WeightStore store(project.file(".weights"), target, options.threads);
  Describer describer(model, plans.all.front(), target);
  for (const Plan& plan : plans.all) {
    describer.add(plan, code.add(plan.compilation.program), store.add(plan));
  }
  built::Description description = describer.take();
  description.weights = store.weights();
  description.weight_file = store.file().finish();
  description.microkernels = code.microkernels();
  const std::string object = code.object_file(project.symbol(), description, options.threads);

  // Nothing is replaced until all has been compiled.
  store.file().commit();
  project.write(object, description, code.calls_linalg());
  return plans.warning;
}

}  // namespace frit::frontend::aot
