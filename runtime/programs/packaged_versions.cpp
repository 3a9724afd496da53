#include "runtime/programs/packaged_versions.hpp"

#include <algorithm>

#include "runtime/call/arguments.hpp"
#include "runtime/reject.hpp"

namespace gridfuse {
namespace {

int levelOf(const Machine& machine) {
  return machine.isGpu() ? machine.computeCapability : machine.vectorBytes;
}

const Machine* bestMachine(const Package& package, const Machine& machine) {
  const Machine* best = nullptr;
  for (const Package::Version& version : package.versions) {
    const Machine& own = version.plan.machine;
    if (own.kind != machine.kind || levelOf(own) > levelOf(machine)) continue;
    if (best == nullptr || levelOf(own) > levelOf(*best)) best = &own;
  }
  return best;
}

std::ptrdiff_t leafCount(const ArgumentSpec& spec) {
  const bool isNumeric = spec.kind == ValueKind::Array || spec.kind == ValueKind::Number;
  std::ptrdiff_t count = isNumeric && spec.items.empty() ? 1 : 0;
  for (const ArgumentSpec& item : spec.items) count += leafCount(item);
  return count;
}

/// The parameter that each argument is for. Seeds, which come last, go by their positions.
std::vector<std::string> namesOf(const Package& package, const Signature& signature) {
  std::vector<std::string> names;
  for (const ArgumentSpec& spec : signature) {
    const std::size_t k = names.size();
    const bool isNamed =
        k < package.entry.parameters.size() && k + package.name.backwards.size() < signature.size();
    names.push_back(!spec.keyword.empty() ? spec.keyword
                    : isNamed             ? package.entry.parameters[k].name
                                          : std::to_string(k));
  }
  return names;
}

}  // namespace

std::vector<Package::Version> versionsFor(const Package& package, const Machine& machine,
                                          const Signature& call) {
  const Machine* best = bestMachine(package, machine);
  const std::vector<std::string> wanted = namesOf(package, call);
  std::vector<Package::Version> versions;
  for (const auto& [signature, plan] : package.versions) {
    const std::vector<std::string> names = namesOf(package, signature);
    if (best == nullptr || plan.machine != *best || !std::ranges::is_permutation(names, wanted)) {
      continue;
    }
    std::vector starts{plan.arguments.begin()};
    for (const ArgumentSpec& spec : signature) starts.push_back(starts.back() + leafCount(spec));
    Package::Version& version = versions.emplace_back(Package::Version{{}, plan});
    std::vector<PlanArgument>& arguments = version.plan.arguments;
    arguments.clear();
    for (std::size_t k = 0; k < call.size(); ++k) {
      const auto position = std::ranges::find(names, wanted[k]) - names.begin();
      version.signature.push_back(signature[position]);
      version.signature.back().keyword = call[k].keyword;
      arguments.insert(arguments.end(), starts[position], starts[position + 1]);
    }
  }
  return versions;
}

void rejectCall(const Package& package, const Machine& machine, const Signature& call) {
  if (bestMachine(package, machine) == nullptr) {
    reject(ErrorKind::Device, "the package has no code for {0}; make one with --arch {0}",
           machine.arch());
  }
  Signature takes = package.versions.front().signature;
  const std::vector<std::string> names = namesOf(package, takes);
  for (std::size_t k = 0; k < takes.size(); ++k) takes[k].keyword = names[k];
  reject(ErrorKind::Call, "the package was compiled for {0}{1}, and this call is {0}{2}",
         package.name.entry, printSignature(takes), printSignature(call));
}

}  // namespace gridfuse
