#include "runtime/programs/function.hpp"

#include <ranges>

#include "runtime/host/fork_delay.hpp"
#include "runtime/programs/packaged_versions.hpp"
#include "runtime/programs/program.hpp"
#include "runtime/reject.hpp"

using namespace gridfuse;

namespace {

bool guardsHold(const Plan& plan, const Arguments& arguments) {
  std::vector<Bits> registers = plan.registers;
  arguments.bind(plan, registers.data());
  const std::vector<Instruction> prologue(plan.prologue.begin(), plan.prologue.end());
  return failedGuard(prologue, registers.data()) == nullptr;
}

}  // namespace

gridfuse_function::Selection gridfuse_function::Version::select(const Arguments& arguments,
                                                                Workspace& workspace) const {
  const Plan& plan = executable.plan;
  if (isLent.exchange(true, std::memory_order_acquire)) {
    auto* own = workspace.make<Bits>(plan.registers.size());
    std::ranges::copy(plan.registers, own);
    arguments.bind(plan, own);
    return {&executable, own, executable.runPrologue(own)};
  }
  Selection selection{.executable = &executable, .loan{&isLent, {}}};
  const bool isFirst = lastRegisters.empty();
  if (isFirst) lastRegisters = plan.registers;
  selection.registers = lastRegisters.data();
  if (arguments.bind(plan, selection.registers) || isFirst) {
    lastFailedGuard = executable.runPrologue(selection.registers);
  }
  selection.failedGuard = lastFailedGuard;
  return selection;
}

gridfuse_function::Selection gridfuse_function::Version::insist(const Arguments& arguments,
                                                                Workspace& workspace) const {
  Selection selection = select(arguments, workspace);
  if (selection.failedGuard == nullptr) return selection;
  throw executable.failure(*selection.failedGuard, selection.registers);
}

gridfuse_function::gridfuse_function(const gridfuse_program& program, FunctionName name,
                                     Entry given)
    : program(program), name(std::move(name)), entry(std::move(given)) {
  sizeNames_.reserve(entry.parameters.size());
  for (const Parameter& parameter : entry.parameters) {
    std::vector<const char*>& sizes = sizeNames_.emplace_back();
    if (parameter.sizes) {
      for (const std::string& size : *parameter.sizes) sizes.push_back(size.c_str());
    }
    const gridfuse_kind kind = parameter.kind == ValueKind::Array    ? GRIDFUSE_ARRAY
                               : parameter.kind == ValueKind::Number ? GRIDFUSE_NUMBER
                               : parameter.kind == ValueKind::Tuple  ? GRIDFUSE_TUPLE
                                                                     : GRIDFUSE_NONE;
    parameters_.push_back({parameter.name.c_str(), parameter.hasDefault ? 1 : 0, kind,
                           static_cast<gridfuse_type>(parameter.type),
                           parameter.sizes ? static_cast<int>(sizes.size()) : -1, sizes.data()});
  }
  description_ = {entry.name.c_str(), entry.docstring.c_str(), parameters_.data(),
                  parameters_.size()};
}

gridfuse_function::Selection gridfuse_function::find(const Arguments& arguments,
                                                     gridfuse_device device,
                                                     Workspace& workspace) const {
  for (const Version* version = first_.load(std::memory_order_acquire); version != nullptr;
       version = version->next.load(std::memory_order_acquire)) {
    if (version->executable.device != device || !arguments.match(version->signature)) continue;
    Selection selection = version->select(arguments, workspace);
    if (selection.failedGuard == nullptr) return selection;
  }
  return {};
}

gridfuse_function::Selection gridfuse_function::add(const Arguments& arguments,
                                                    gridfuse_device device, Workspace& workspace) {
  const Machine machine = machineOf(device);
  const Signature signature = arguments.signature();
  const Package* package =
      program.package && program.package->name == name ? &*program.package : nullptr;
  const ForkDelay delay;
  const std::lock_guard lock(compiling_);
  if (package != nullptr && findForm(arguments, device) == nullptr) {
    for (auto& [own, plan] : versionsFor(*package, machine, signature)) {
      if (arguments.haveFormOf(own))
        append(std::make_unique<Version>(own, std::move(plan), device));
    }
  }
  if (Selection found = find(arguments, device, workspace); found.executable != nullptr) {
    return found;
  }
  if (package != nullptr && program.compiler() == nullptr) {
    const Version* nearest = findForm(arguments, device);
    if (nearest == nullptr || !arguments.match(nearest->signature)) {
      rejectCall(*package, machine, signature);
    }
    return nearest->insist(arguments, workspace);
  }
  const auto fits = [&](const Plan& plan) { return guardsHold(plan, arguments); };
  Plan plan = program.compilerTo("compile").compile(name, signature, machine, fits);
  auto version = std::make_unique<Version>(signature, std::move(plan), device);
  version->insist(arguments, workspace);  // so that one which does not fit is not kept
  append(std::move(version));
  return versions_.back()->select(arguments, workspace);
}

void gridfuse_function::append(std::unique_ptr<Version> version) {
  std::atomic<const Version*>& link = versions_.empty() ? first_ : versions_.back()->next;
  link.store(versions_.emplace_back(std::move(version)).get(), std::memory_order_release);
}

const gridfuse_function::Version* gridfuse_function::findForm(const Arguments& arguments,
                                                              gridfuse_device device) const {
  for (const auto& version : std::views::reverse(versions_)) {
    if (version->executable.device == device && arguments.haveFormOf(version->signature)) {
      return version.get();
    }
  }
  return nullptr;
}

gridfuse_function& gridfuse_function::derive(const FunctionName& derived) {
  if (!name.stage.empty()) reject(ErrorKind::Call, "a stage has no backward pass and no stages");
  const ForkDelay delay;
  const std::lock_guard lock(deriving_);
  std::unique_ptr<gridfuse_function>& function = derived_[derived];
  if (!function) function = std::make_unique<gridfuse_function>(program, derived, entry);
  return *function;
}
