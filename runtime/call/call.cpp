#include "runtime/call/call.hpp"

#include <optional>

#include "runtime/arrays/copy.hpp"
#include "runtime/arrays/values.hpp"
#include "runtime/call/aliases.hpp"
#include "runtime/call/reference.hpp"
#include "runtime/host/memory.hpp"
#include "runtime/host/system.hpp"
#include "runtime/plans/run.hpp"
#include "runtime/programs/program.hpp"
#include "runtime/reject.hpp"

namespace gridfuse {
namespace {

/// GPU kernels store results in pieces this wide.
constexpr Bits kGpuResultAlignment = 16;

void meet(gridfuse_device& gpu, gridfuse_device device) {
  if (!isGpu(device)) return;
  if (isGpu(gpu) && gpu != device) {
    reject(ErrorKind::Call, "the arrays are on different devices, {} and {}", nameOf(gpu),
           nameOf(device));
  }
  gpu = device;
}

/// One call. Kernels work on the caller's arrays where they can. Any other argument is copied
/// before they run, and any other result, or copied argument that they wrote, afterwards.
class Call {
 public:
  explicit Call(const CallRequest& request)
      : request_(request),
        options_(request.options),
        hooks_(options_.callbacks),
        arguments_(request.arguments, workspace_) {}

  void perform() {
    if (options_.out_count != 0) flattenOut({options_.out, options_.out_count}, 0);
    place();
    stageArguments();
    if (request_.function.program.placement.interprets()) return interpret();
    gridfuse_function::Selection version = request_.function.find(arguments_, device_, workspace_);
    if (version.executable == nullptr) version = compile();
    const Executable& executable = *version.executable;
    prepare(executable.plan, version.registers, executable.writesArguments);
    if (request_.runs) {
      const Run run{executable, version.registers, options_.stream,
                    hooks_,     workspace_,        request_.profile};
      isGpu(device_) ? runOnGpu(run) : runOnHost(run);
    }
    finish(executable.plan);
  }

 private:
  struct Result {
    Array planned;    ///< what kernels write
    Array delivered;  ///< what the caller gets
    gf::Value value;
    gf::Value temporary;  ///< holds `planned`, if the two differ
    bool overlapsArgument = false;
  };

  struct Staged {
    std::size_t leaf;
    Array original;
    gf::Value copy;
  };

  void flattenOut(Values values, int depth) {
    checkItems(values.data(), values.empty() ? 0 : values.size() + out_.size(), depth);
    for (const gridfuse_value& value : values) {
      if (isSequence(value)) {
        flattenOut({value.as.items, value.count}, depth + 1);
      } else if (value.kind == GRIDFUSE_ARRAY || value.kind == GRIDFUSE_NONE) {
        out_.push_back(&value);
      } else {
        reject(ErrorKind::Call, "`out` may hold only arrays and None");
      }
    }
  }

  void place() {
    gridfuse_device arrays = deviceOf(arguments_);
    for (const gridfuse_value* out : out_) {
      if (out->kind == GRIDFUSE_ARRAY) meet(arrays, out->device);
    }
    device_ = request_.function.program.placement.choose(arrays);
    resultDevice_ = options_.keep_on_device != 0 ? device_ : arrays;
    if (isGpu(device_)) scope_.emplace(Gpu::get(device_.index));
    if (request_.profile != nullptr) request_.profile->device = device_;
  }

  void stageArguments() {
    for (Arguments::Leaf& leaf : arguments_.leaves()) {
      if (!leaf.isArray()) continue;
      if (request_.runs) leaf.array.requireData();
      if (leaf.array.device != device_ || !leaf.array.isAligned()) stage(leaf);
    }
  }

  void stage(Arguments::Leaf& leaf) {
    const Array original = leaf.array;
    requireAlignedOnGpu(original);
    if (original.device != device_ && original.rank > 0 &&
        !request_.function.program.placement.copiesFromHost()) {
      reject(ErrorKind::Call,
             "the arrays are on different devices: {} is on the cpu, and another on {}",
             printShape(original.type, original.shape()), nameOf(device_));
    }
    Strides strides;
    Array like = original.isCompact() ? original : original.dense(strides);
    like.address = 0;
    gf::Value copy = request_.runs ? makeArray(like, device_, options_.stream) : makeView(like);
    leaf.array = Array::of(copy.get());
    const auto position = static_cast<std::size_t>(&leaf - arguments_.leaves().data());
    staged_.push_back({position, original, std::move(copy)});
    if (request_.runs) transfer(leaf.array, original);
  }

  gridfuse_function::Selection compile() {
    hooks_.beforeBlocking();
    const Stopwatch clock;
    gridfuse_function::Selection version = request_.function.add(arguments_, device_, workspace_);
    if (request_.profile != nullptr) request_.profile->compile_seconds += clock.seconds();
    return version;
  }

  void interpret() {
    hooks_.beforeBlocking();
    ReferenceCall reference(request_.function, arguments_, request_.runs);
    Plan& plan = reference.plan();
    prepare(plan, plan.registers.data(), true);
    if (request_.runs) reference.write(arguments_);
    finish(plan);
  }

  /// Makes every check that could refuse the call, and then finds memory for the results.
  void prepare(const Plan& plan, Bits* registers, bool mayWriteArguments) {
    checkCounts(plan);
    results_.reserve(plan.results.size());
    for (const PlanResult& planned : plan.results) {
      const gridfuse_value* out = outFor(results_.size());
      Result& result = results_.emplace_back();
      describe(planned, registers, result.planned);
      if (out != nullptr) result.delivered = checkedOut(*out, result.planned);
    }
    if (options_.written != nullptr) reportWritten(plan);
    if (!request_.runs) {
      for (Result& result : results_) {
        result.planned.device = resultDevice_;
        result.value = makeView(result.planned);
      }
      return;
    }
    if (mayWriteArguments || !out_.empty()) checkWrites(plan);
    if (resultDevice_ != device_ && !results_.empty()) {
      refuseCapture(options_.stream, "to copy its results to the host");
    }
    for (std::size_t k = 0; k < results_.size(); ++k) {
      allocate(results_[k], k);
      registers[plan.results[k].address] = results_[k].planned.address;
    }
  }

  void checkCounts(const Plan& plan) const {
    const std::string& name = request_.function.name.entry;
    const std::size_t wanted = request_.results.size();
    const ResultTree& tree = plan.resultTree;
    if (wanted > 1 && wanted != tree.items.size()) {
      const bool isOne = tree.kind != ValueKind::Tuple && tree.kind != ValueKind::List;
      reject(ErrorKind::Call, "the call unpacks {} results, but {} returns {}", wanted, name,
             isOne ? 1 : tree.items.size());
    }
    if (options_.out_count != 0 && out_.size() != plan.results.size()) {
      reject(ErrorKind::Call, "`out` must have one array for each result of {}: {}, not {}", name,
             plan.results.size(), out_.size());
    }
  }

  [[nodiscard]] const gridfuse_value* outFor(std::size_t result) const {
    return !out_.empty() && out_[result]->kind == GRIDFUSE_ARRAY ? out_[result] : nullptr;
  }

  void describe(const PlanResult& planned, const Bits* registers, Array& array) {
    const std::size_t rank = planned.sizes.size();
    auto* sizes = workspace_.make<std::int64_t>(2 * rank);
    for (std::size_t axis = 0; axis < rank; ++axis) {
      sizes[axis] = static_cast<std::int64_t>(registers[planned.sizes[axis]]);
      sizes[rank + axis] = static_cast<std::int64_t>(registers[planned.strides[axis]]);
    }
    array = {planned.type, static_cast<int>(rank), device_, 0, sizes, sizes + rank};
    if (!array.measure()) {
      reject(ErrorKind::Memory, "out of memory: the result {} would take 2**63 bytes or more",
             printShape(array.type, array.shape()));
    }
  }

  Array checkedOut(const gridfuse_value& out, const Array& planned) {
    const Array array = Array::of(out, workspace_);
    if (array.type != planned.type || !std::ranges::equal(array.shape(), planned.shape())) {
      reject(ErrorKind::Call, "`out` is {}, but the result is {}",
             printShape(array.type, array.shape()), printShape(planned.type, planned.shape()));
    }
    if (request_.runs) array.requireData();
    requireAlignedOnGpu(array);
    if (array.device != device_) refuseCapture(options_.stream, "to copy a result to the host");
    return array;
  }

  void reportWritten(const Plan& plan) const {
    unsigned char* flag = options_.written;
    const PlanArgument* argument = plan.arguments.data();
    for (const Arguments::Leaf& leaf : arguments_.leaves()) {
      const bool isWritten = argument++->written;
      if (leaf.isArray()) *flag++ = isWritten ? 1 : 0;
    }
  }

  void checkWrites(const Plan& plan) {
    using Role = ArrayUse::Role;
    const auto isReadOnly = [](auto* value) { return (value->flags & GRIDFUSE_READ_ONLY) != 0; };
    std::pmr::vector<ArrayUse> uses(&workspace_);
    uses.reserve(plan.arguments.size() + out_.size());
    auto staged = staged_.begin();
    for (std::size_t k = 0; k < plan.arguments.size(); ++k) {
      const Arguments::Leaf& leaf = arguments_.leaves()[k];
      if (!leaf.isArray()) continue;
      const bool isStaged = staged != staged_.end() && staged->leaf == k;
      uses.push_back({isStaged ? &staged++->original : &leaf.array,
                      plan.arguments[k].written ? Role::Written : Role::Read,
                      isReadOnly(leaf.value), plan.arguments[k].name});
    }
    for (std::size_t k = 0; k < out_.size(); ++k) {
      if (outFor(k) == nullptr) continue;
      uses.push_back({&results_[k].delivered,
                      Role::Result,
                      isReadOnly(out_[k]),
                      {},
                      &results_[k].overlapsArgument});
    }
    checkAliases(uses);
  }

  void allocate(Result& result, std::size_t index) {
    if (const gridfuse_value* out = outFor(index)) {
      result.value = makeView(result.delivered);
      result.value.edit().handle = out->handle;
    } else {
      result.delivered = result.planned;
      result.delivered.device = resultDevice_;
      result.value = hooks_->allocate_result != nullptr
                         ? askCaller(result.delivered, index)
                         : makeArray(result.planned, resultDevice_, options_.stream);
      result.delivered.address = addressOf(result.value->data);
    }
    const Array& delivered = result.delivered;
    const bool isAligned =
        isGpu(device_) ? delivered.address % kGpuResultAlignment == 0 : delivered.isAligned();
    if (delivered.device == device_ && isAligned && !result.overlapsArgument &&
        (delivered.strides == result.planned.strides || delivered.hasStridesOf(result.planned))) {
      result.planned.address = delivered.address;
    } else {
      result.temporary = makeArray(result.planned, device_, options_.stream);
      result.planned.address = addressOf(result.temporary->data);
    }
  }

  gf::Value askCaller(const Array& array, std::size_t index) {
    const char* where = isGpu(array.device) ? "the GPU" : "the host";
    if (!isGpu(array.device)) {
      if (array.spanBytes() > memoryLimit() - askedBytes_) outOfMemory(array.spanBytes(), where);
      askedBytes_ += array.spanBytes();
    }
    gf::Value value = makeView(array);
    gridfuse_value asked = value.get();
    asked.owner = nullptr;
    if (hooks_.call(&gridfuse_callbacks::allocate_result, index, &asked) != 0 ||
        (asked.data == nullptr && array.count != 0)) {
      outOfMemory(array.spanBytes(), where);
    }
    value.edit().data = asked.data;
    value.edit().handle = asked.handle;
    return value;
  }

  void transfer(const Array& to, const Array& from) {
    if (to.count > 1 || to.device != from.device) hooks_.beforeBlocking();
    copyArray(to, from, options_.stream);
  }

  void finish(const Plan& plan) {
    if (request_.runs) {
      for (const Staged& staged : staged_) {
        if (!plan.arguments[staged.leaf].written) continue;
        transfer(staged.original, arguments_.leaves()[staged.leaf].array);
      }
      for (const Result& result : results_) {
        if (result.temporary->owner != nullptr) transfer(result.delivered, result.planned);
      }
      if (request_.profile != nullptr && isGpu(device_)) synchronize(options_.stream);
    }
    if (request_.results.empty()) return;
    Result* next = results_.data();
    gf::Value whole = assemble(plan.resultTree, next);
    if (request_.results.size() == 1) {
      request_.results[0] = whole.detach();
      return;
    }
    for (std::size_t k = 0; k < request_.results.size(); ++k) {
      request_.results[k] = whole.take(k).detach();
    }
  }

  static gf::Value assemble(const ResultTree& tree, Result*& next) {
    if (tree.kind == ValueKind::Array) return std::move(next++->value);
    if (tree.kind != ValueKind::Tuple && tree.kind != ValueKind::List) return {};
    gridfuse_value* items = nullptr;
    gf::Value sequence = makeSequence(
        tree.kind == ValueKind::Tuple ? GRIDFUSE_TUPLE : GRIDFUSE_LIST, tree.items.size(), items);
    for (const ResultTree& item : tree.items) *items++ = assemble(item, next).detach();
    return sequence;
  }

  const CallRequest& request_;
  const gridfuse_call_options& options_;
  DefaultFloatMode floatMode_;
  Hooks hooks_;
  Workspace workspace_;
  Arguments arguments_;
  gridfuse_device device_{}, resultDevice_{};
  std::optional<GpuScope> scope_;
  std::int64_t askedBytes_ = 0;  ///< of the caller, on the host
  std::pmr::vector<const gridfuse_value*> out_{&workspace_};
  std::pmr::vector<Staged> staged_{&workspace_};
  std::pmr::vector<Result> results_{&workspace_};
};

}  // namespace

gridfuse_device deviceOf(const Arguments& arguments) {
  gridfuse_device device = gridfuse_cpu();
  for (const Arguments::Leaf& leaf : arguments.leaves()) meet(device, leaf.array.device);
  return device;
}

void call(const CallRequest& request) { Call(request).perform(); }

}  // namespace gridfuse
