#include "passes/plan/planner.hpp"

#include <algorithm>
#include <ranges>

#include "passes/layout/layout.hpp"
#include "passes/plan/sequence.hpp"

namespace gridfuse::passes {
namespace {

/// At least the distance between any two elements of an argument.
Expr spanOf(const Argument& argument, const Exprs& strides) {
  const Exprs& sizes = argument.grid->sizes;
  Expr span = countOf(sizes);
  if (std::ranges::count(argument.layout.strides, Stride::Any) == 0) return span;
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    span = span + apply(Op::Abs, {cast(Type::F64, strides[d])}) * cast(Type::F64, sizes[d] - 1);
  }
  return span;
}

/// Lays tables out in a plan's constants, each once.
class Constants {
 public:
  Constants(Plan& plan, PlanWriter& writer) : plan_(plan), writer_(writer) {}

  Storage storageOf(Grid table, const Order& order) {
    const auto [place, isNew] = offsets_.try_emplace(table);
    if (isNew) place->second = append(table);
    return {address_ + place->second, denseStrides(table->sizes, order), countOf(table->sizes)};
  }

 private:
  /// Tables lie as well as blocks do, relative to the first.
  static constexpr std::size_t kAlignment = 256;

  std::size_t append(Grid table) {
    if (plan_.constants.empty()) plan_.constantsAddress = writer_.define(address_);
    const std::size_t first = plan_.constants.size();
    const std::size_t width = bytesOf(table->type);
    const std::size_t units = (table->values.size() * width + kAlignment - 1) / kAlignment;
    plan_.constants.resize(first + units * kAlignment / sizeof(Bits));
    auto* element = reinterpret_cast<std::byte*>(plan_.constants.data() + first);
    for (const Bits bits : table->values) {
      Scalar{table->type, bits}.store(element);
      element += width;
    }
    return first * sizeof(Bits);
  }

  Plan& plan_;
  PlanWriter& writer_;
  Expr address_ = symbol(Type::I64, "constants");
  std::unordered_map<Grid, std::size_t> offsets_;
};

}  // namespace

Lowered planProgram(const Graph& graph, const std::vector<ProgramVersion>& versions,
                    Context& context) {
  Lowered lowered;
  Plan& plan = lowered.plan;
  plan.machine = context.machine;
  plan.resultTree = graph.resultTree;
  plan.report.notes = graph.notes;
  PlanWriter writer(plan, context);
  writer(0);

  Homes arguments;
  for (const Argument& argument : graph.arguments) {
    const Expr first =
        argument.grid != nullptr ? symbol(Type::I64, argument.name) : argument.number;
    plan.arguments.push_back({argument.name, writer.define(first), argument.written != nullptr});
    if (argument.grid == nullptr) continue;
    for (const Exprs* symbols : {&argument.sizes, &argument.strides}) {
      for (const Expr each : *symbols) writer.define(each);
    }
    const Exprs strides = stridesOf(argument);
    arguments[argument.grid] = {.storage = {first, strides, spanOf(argument, strides)},
                                .writable = argument.written != nullptr};
  }
  for (const Guard& guard : graph.guards) writer.guard(guard);

  const auto stridesIn = [](const Program& version, std::size_t root) {
    const Grid grid = version.roots[root];
    return denseStrides(grid->sizes, version.orders.at(grid));
  };
  Exprs addresses;
  for (std::size_t k = 0; k < graph.results.size(); ++k) {
    const Grid grid = graph.results[k];
    PlanResult& result = plan.results.emplace_back();
    const bool isPairs = graph.givesPairs(k);
    result.type = isPairs ? complexOf(grid->type) : grid->type;
    result.address = writer.define(addresses.emplace_back(symbol(Type::I64, "result")));
    Exprs strides = stridesIn(versions.back().program, k);
    for (const auto& [program, pays] : std::views::reverse(versions)) {
      const Exprs own = stridesIn(program, k);
      for (int d = 0; d < grid->rank(); ++d) strides[d] = select(pays, own[d], strides[d]);
    }
    if (isPairs && strides.back() != 1) {
      internalError("the parts of a complex result are not neighbours");
    }
    for (int d = 0; d < grid->rank() - (isPairs ? 1 : 0); ++d) {
      if (!context.knownAtCall(grid->sizes[d]))
        internalError("a result's size is not known at the call");
      result.sizes.push_back(writer(grid->sizes[d]));
      result.strides.push_back(writer(isPairs ? floorDiv(strides[d], 2) : strides[d]));
    }
  }

  Launcher launcher(lowered, writer, graph, context);
  Constants constants(plan, writer);
  const auto planVersion = [&](const Program& version) {
    Planning planning{version, context, writer, launcher, plan.report, arguments};
    for (const Grid table : version.tables)
      planning.homes[table] = {constants.storageOf(table, version.orders.at(table))};
    std::vector<Delivery> deliveries;
    for (std::size_t k = 0; k < graph.results.size(); ++k) {
      const Grid grid = version.roots[k];
      deliveries.push_back(
          {grid, {addresses[k], stridesIn(version, k), countOf(grid->sizes)}, true});
    }
    for (const Argument& argument : graph.arguments) {
      if (argument.written == nullptr) continue;
      const Grid written = version.roots[deliveries.size()];
      deliveries.push_back({written, arguments[argument.grid].storage, false});
    }
    planRoots(planning, deliveries);
  };
  // `explain` speaks of the version that the call in hand takes.
  const auto taken = std::ranges::find_if(versions, [&](const ProgramVersion& version) {
    return graph.example(version.pays).value().bits != 0;
  });
  const auto planFrom = [&](const auto& self, auto version) -> void {
    const auto planIt = [&] {
      launcher.reports = version == taken;
      planVersion(version->program);
    };
    if (version + 1 == versions.end()) {
      planIt();
    } else {
      writer.branch(version->pays, planIt, [&] { self(self, version + 1); });
    }
  };
  planFrom(planFrom, versions.begin());
  return lowered;
}

}  // namespace gridfuse::passes
