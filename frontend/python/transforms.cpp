// The transforms, on flat lists of frit's tensors. `frit._transforms` deals with containers.

#include <frit/detail/transforms.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "frontend/dispatch/eager.h"
#include "frontend/python/values.h"

namespace frit::python {
namespace {

using detail::Tensors;

/// None becomes an undefined tensor.
Tensors tensors_from(nb::handle list) {
  Tensors tensors;
  for (const nb::handle tensor : list) {
    tensors.push_back(tensor.is_none() ? Tensor() : nb::cast<const Tensor&>(tensor));
  }
  return tensors;
}

nb::list list_of(const Tensors& tensors) {
  nb::list list;
  for (const Tensor& tensor : tensors) {
    list.append(wrap_tensor(tensor));
  }
  return list;
}

/// The callable takes a list, and gives a list of values and a list of aux outputs.
detail::FlatFunction function_from(nb::handle callable) {
  return [callable](const Tensors& parameters) {
    const nb::object outputs = callable(list_of(parameters));
    return detail::Outputs{tensors_from(outputs[0]), tensors_from(outputs[1])};
  };
}

nb::tuple tuple_of(const detail::Outputs& outputs, nb::handle last) {
  return nb::make_tuple(list_of(outputs.values), list_of(outputs.aux), last);
}

nb::tuple tuple_of(const detail::Differentiated& differentiated) {
  return tuple_of(differentiated.outputs, list_of(differentiated.derivatives));
}

nb::tuple grad(nb::handle function, nb::handle primals) {
  return tuple_of(detail::grad_on_tensors(function_from(function), tensors_from(primals)));
}

nb::tuple vjp(nb::handle function, nb::handle primals) {
  const auto [outputs, pullback] =
      detail::vjp_on_tensors(function_from(function), tensors_from(primals));
  return tuple_of(outputs, nb::cast(pullback, nb::rv_policy::copy));
}

nb::tuple jvp(nb::handle function, nb::handle primals, nb::handle tangents) {
  return tuple_of(detail::jvp_on_tensors(function_from(function), tensors_from(primals),
                                         tensors_from(tangents)));
}

nb::tuple jacobian(nb::handle function, nb::handle primals, bool is_reverse,
                   std::optional<std::int64_t> chunk_size) {
  return tuple_of(detail::jacobian_on_tensors(function_from(function), tensors_from(primals),
                                              {is_reverse, chunk_size}));
}

nb::list vmap(nb::handle function, nb::handle inputs, std::vector<std::int64_t> in_dims,
              nb::handle out_dim, std::uint8_t randomness, std::optional<std::int64_t> chunk_size) {
  const detail::BatchAxes axes{std::move(in_dims), [out_dim](std::size_t result) {
                                 return nb::cast<std::optional<std::int64_t>>(out_dim(result));
                               }};
  return list_of(detail::vmap_on_tensors(function_from(function), tensors_from(inputs), axes,
                                         static_cast<Randomness>(randomness), chunk_size));
}

nb::list checkpoint(nb::handle function) {
  return list_of(detail::checkpoint_on_tensors([&] { return function_from(function)({}).values; }));
}

template <auto apply>
nb::list custom(nb::handle function, nb::handle rule, nb::handle arguments) {
  return list_of(apply(function_from(function), function_from(rule), tensors_from(arguments)));
}

/// A mode in which compiled functions run compiled again, with the generator of the mode around it.
class Compiling final : public frontend::Eager {
 public:
  Compiling() : Eager(Kind::eager) {}
  frontend::PrivateGenerator* generator() override { return generator_; }

 private:
  frontend::PrivateGenerator* generator_ = Mode::current().generator();
};

nb::object run_compiled(nb::handle function) {
  Compiling mode;
  const Compiling::Entered entered(mode);
  return function();
}

}  // namespace

void bind_transforms(nb::module_& module) {
  using detail::Pullback;
  nb::class_<Pullback>(module, "Pullback")
      .def("__call__",
           [](const Pullback& self, nb::handle cotangents) {
             return list_of(self(tensors_from(cotangents)));
           })
      .def_prop_rw(
          "saved", [](const Pullback& self) { return list_of(self.saved); },
          [](Pullback& self, nb::handle saved) { self.saved = tensors_from(saved); });
  module.def("grad", grad);
  module.def("vjp", vjp);
  module.def("jvp", jvp);
  module.def("jacobian", jacobian, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("vmap", vmap, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("checkpoint", checkpoint);
  module.def("custom_vjp", custom<detail::custom_vjp_on_tensors>);
  module.def("custom_jvp", custom<detail::custom_jvp_on_tensors>);
  module.def("inlines_calls", frontend::inlines_calls);
  module.def("run_compiled", run_compiled);
  module.def("is_differentiating", detail::is_differentiating);
}

}  // namespace frit::python
