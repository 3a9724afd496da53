#include <cstring>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "tests/stand_in/ptx/arithmetic.hpp"
#include "tests/stand_in/ptx/program.hpp"
#include "tests/stand_in/ptx/tokens.hpp"

namespace gridfuse::stand_in {
namespace {

using Kind = Instruction::Kind;

Mnemonic split(std::string_view word) {
  std::vector<std::string_view> parts;
  for (const auto part : std::views::split(word, '.')) parts.emplace_back(part.begin(), part.end());
  return {parts[0], {parts.begin() + 1, parts.end()}};
}

struct Variable {
  std::string_view name;
  std::size_t size = 0, alignment = 1;
  Bits address = 0;
};

struct Function {
  std::vector<Variable> results, parameters;
  std::size_t start = 0;
};

/// A register or constant, `{a, b}`, or `[base + offset]`.
struct Operand {
  std::vector<Slot> slots;
  std::int64_t offset = 0;
};

class Parser {
 public:
  Parser(std::string_view text, DeviceMemory& memory) : tokens_(text), memory_(memory) {
    scopes_.push_back({{"%tid.x", kThread},
                       {"%ntid.x", kThreads},
                       {"%ctaid.x", kBlock},
                       {"%nctaid.x", kBlocks},
                       {"_", kScratch}});
  }

  Program parseModule() {
    while (!tokens_.peek().empty()) parseDirective(tokens_.take());
    for (const auto& [position, name] : calls_) {
      program_.code[position].offset = static_cast<std::int64_t>(functions_.at(name).start);
    }
    return std::move(program_);
  }

 private:
  void parseDirective(std::string_view word) {
    if (word == ".version" || word == ".address_size" || word == ".file" || word == ".section") {
      tokens_.skipLine();
    } else if (word == ".target") {
      program_.computeCapability = static_cast<int>(Tokens(tokens_.take().substr(3)).number());
    } else if (word == ".shared") {
      const Variable tile = parseVariable();
      if (tile.size != 0) tokens_.fail("only dynamic shared memory is supported");
      define(tile.name, constant(0));
      tokens_.expect(";");
    } else if (word == ".global") {
      parseGlobal();
    } else if (word == ".entry") {
      parseEntry();
    } else if (word == ".func") {
      parseFunction();
    } else if (word != ".visible" && word != ".extern") {
      tokens_.fail(fmt::format("unknown directive '{}'", word));
    }
  }

  Slot newSlot(Bits value) {
    program_.registers.push_back(value);
    return program_.registers.size() - 1;
  }

  Slot constant(Bits value) {
    const auto [found, isNew] = constants_.try_emplace(value);
    if (isNew) found->second = newSlot(value);
    return found->second;
  }

  void define(std::string_view name, Slot slot) { scopes_.back()[std::string(name)] = slot; }

  Slot lookUp(std::string_view name) {
    const std::string key(name);
    for (const auto& scope : std::views::reverse(scopes_)) {
      if (const auto found = scope.find(key); found != scope.end()) return found->second;
    }
    tokens_.fail(fmt::format("'{}' is not declared", name));
  }

  Variable parseVariable() {
    Variable variable;
    if (tokens_.accept(".align")) variable.alignment = tokens_.number();
    const std::optional<Type> type = typeNamed(tokens_.take().substr(1));
    if (!type) tokens_.fail("unknown type");
    variable.size = bytesOf(*type);
    variable.alignment = std::max(variable.alignment, variable.size);
    // What a pointer parameter says about its target.
    while (tokens_.peek().starts_with('.') || tokens_.atNumber()) tokens_.take();
    variable.name = tokens_.take();
    if (tokens_.accept("[")) {
      variable.size *= tokens_.atNumber() ? tokens_.number() : 0;
      tokens_.expect("]");
    }
    return variable;
  }

  /// No function calls itself, so each variable can have one place in a thread's memory.
  Variable parseLocal() {
    Variable variable = parseVariable();
    std::size_t& used = program_.localBytes;
    used = (used + variable.alignment - 1) / variable.alignment * variable.alignment;
    variable.address = kLocalStart + used;
    used += variable.size;
    return variable;
  }

  void parseGlobal() {
    const Variable variable = parseVariable();
    const std::uint64_t address = program_.variables.emplace_back(memory_.allocate(variable.size));
    define(variable.name, constant(address));
    std::memset(memory_.bytesAt(address, variable.size), 0, variable.size);
    if (tokens_.accept("=")) {
      tokens_.expect("{");
      for (std::uint64_t next = address; !tokens_.accept("}"); ++next, tokens_.accept(",")) {
        *memory_.bytesAt(next, 1) = static_cast<std::byte>(tokens_.number());
      }
    }
    tokens_.expect(";");
  }

  void parseEntry() {
    Program::Entry& entry = program_.entries[std::string(tokens_.take())];
    tokens_.expect("(");
    tokens_.expect(".param");
    const Variable parameter = parseVariable();
    tokens_.expect(")");
    if (parameter.size > 4096) tokens_.fail("a kernel's parameters may take 4096 bytes");
    entry.parameterBytes = parameter.size;
    entry.start = program_.code.size();
    if (tokens_.accept(".maxntid")) entry.maxThreads = tokens_.number();
    if (tokens_.accept(".minnctapersm")) tokens_.number();
    parseBody({parameter});
  }

  std::vector<Variable> parseParameters() {
    std::vector<Variable> variables;
    if (!tokens_.accept("(")) return variables;
    for (; !tokens_.accept(")"); tokens_.accept(",")) {
      tokens_.expect(".param");
      variables.push_back(parseLocal());
    }
    return variables;
  }

  void parseFunction() {
    std::vector<Variable> results = parseParameters();
    const std::string_view name = tokens_.take();
    // A prototype may have placed the parameters already.
    Function& function =
        functions_.try_emplace(name, Function{results, parseParameters()}).first->second;
    if (tokens_.accept(";")) return;
    function.start = program_.code.size();
    std::vector<Variable> variables = function.parameters;
    variables.insert(variables.end(), function.results.begin(), function.results.end());
    parseBody(variables);
  }

  void parseBody(const std::vector<Variable>& parameters) {
    scopes_.emplace_back();
    for (const Variable& parameter : parameters)
      define(parameter.name, constant(parameter.address));
    tokens_.expect("{");
    parseBlock();
    program_.code.push_back({.kind = Kind::Return});
    scopes_.pop_back();
    for (const auto& [position, label] : jumps_) {
      if (!labels_.contains(label)) tokens_.fail(fmt::format("there is no label '{}'", label));
      program_.code[position].offset = labels_.at(label);
    }
    jumps_.clear();
    labels_.clear();
  }

  void parseBlock() {
    scopes_.emplace_back();
    while (!tokens_.accept("}")) {
      const std::string_view word = tokens_.take();
      if (word == "{") {
        parseBlock();
      } else if (word == ".loc" || word == ".pragma") {
        tokens_.skipLine();
      } else if (tokens_.accept(":")) {
        labels_[word] = std::ssize(program_.code);
      } else {
        parseStatement(word);
        tokens_.expect(";");
      }
    }
    scopes_.pop_back();
  }

  void parseStatement(std::string_view word) {
    if (word == ".reg") {
      parseRegisters();
    } else if (word == ".local" || word == ".param") {
      const Variable variable = parseLocal();
      define(variable.name, constant(variable.address));
    } else {
      Instruction instruction{.line = tokens_.line()};
      if (word == "@") {
        instruction.skipWhen = tokens_.accept("!");
        instruction.guard = lookUp(tokens_.take());
        word = tokens_.take();
      }
      parseInstruction(word, instruction);
    }
  }

  void parseRegisters() {
    constexpr Bits kUnset = ~Bits{0};
    tokens_.take();
    do {
      const std::string name(tokens_.take());
      if (!tokens_.accept("<")) {
        define(name, newSlot(kUnset));
        continue;
      }
      for (Bits i = tokens_.number(); i-- > 0;) define(name + std::to_string(i), newSlot(kUnset));
      tokens_.expect(">");
    } while (tokens_.accept(","));
  }

  Slot parseValue() {
    return tokens_.atNumber() ? constant(tokens_.number()) : lookUp(tokens_.take());
  }

  std::vector<Slot> parseValuesUntil(std::string_view end) {
    std::vector<Slot> slots;
    for (; !tokens_.accept(end); tokens_.accept(",")) slots.push_back(parseValue());
    return slots;
  }

  std::vector<Operand> parseOperands() {
    std::vector<Operand> operands;
    for (; tokens_.peek() != ";"; tokens_.accept(",")) {
      if (tokens_.accept("{")) {
        operands.push_back({parseValuesUntil("}")});
      } else if (tokens_.accept("[")) {
        operands.push_back({{parseValue()}});
        if (tokens_.accept("+"))
          operands.back().offset = static_cast<std::int64_t>(tokens_.number());
        tokens_.expect("]");
      } else {
        operands.push_back({{parseValue()}});
      }
    }
    return operands;
  }

  void parseInstruction(std::string_view word, Instruction instruction) {
    const Mnemonic mnemonic = split(word);
    const std::string_view name = mnemonic.name;
    if (name == "call") return parseCall(instruction);
    if (name == "bra") {
      jumps_.emplace_back(program_.code.size(), tokens_.take());
      return add(instruction, Kind::Jump, kScratch, {});
    }
    const std::vector<Operand> operands = parseOperands();
    // One thread runs at a time, so memory is always consistent.
    if (name == "fence" || name == "membar") return;
    if (name == "ret") return add(instruction, Kind::Return, kScratch, {});
    const auto slot = [&](int position) { return operands.at(position).slots.at(0); };
    if (word == "bar.sync") return add(instruction, Kind::Barrier, kScratch, {});
    if (word == "bar.red.or.pred") return add(instruction, Kind::Barrier, slot(0), {slot(2)});
    if (word == "bar.warp.sync") return addShuffle(instruction, "xor", kScratch, {});
    if (name == "shfl" && !mnemonic.has("idx") && slot(4) == constant(~Bits{0}) &&
        slot(3) == constant(mnemonic.has("up") ? 0 : 31)) {
      const char* step = mnemonic.has("up") ? "sub" : mnemonic.has("down") ? "add" : "xor";
      return addShuffle(instruction, step, slot(0), {slot(1), slot(2)});
    }

    std::vector<Type> types;
    for (const std::string_view modifier : mnemonic.modifiers) {
      if (const std::optional<Type> type = typeNamed(modifier)) types.push_back(*type);
    }
    if (!types.empty()) {
      instruction.type = types.front();
      instruction.sourceType = types.back();
      const bool isAccess = name == "ld" || name == "st" || name == "atom" || name == "red";
      if ((isAccess ? addAccess(mnemonic, instruction, operands)
                    : addArithmetic(mnemonic, instruction, operands))) {
        return;
      }
    }
    tokens_.fail(fmt::format("the stand-in driver does not know '{}'", word));
  }

  void add(Instruction instruction, Kind kind, Slot output, std::array<Slot, 4> inputs) {
    instruction.kind = kind;
    instruction.output = output;
    instruction.inputs = inputs;
    program_.code.push_back(instruction);
  }

  void addShuffle(Instruction shuffle, std::string_view step, Slot output,
                  std::array<Slot, 4> inputs) {
    decodeArithmetic({step}, shuffle);
    add(shuffle, Kind::Shuffle, output, inputs);
  }

  /// Adds one step of an instruction that takes several.
  void addStep(Instruction whole, std::string_view name, Slot output, std::array<Slot, 4> inputs) {
    whole.type = whole.sourceType = Type::U64;
    decodeArithmetic({name}, whole);
    add(whole, Kind::Compute, output, inputs);
  }

  bool addAccess(const Mnemonic& mnemonic, Instruction access,
                 const std::vector<Operand>& operands) {
    if (mnemonic.has("shared")) access.space = Space::Shared;
    if (mnemonic.has("local") || mnemonic.has("param")) access.space = Space::Private;
    if (mnemonic.has("nc")) access.cache = Cache::ReadOnly;
    if (mnemonic.has("relaxed")) access.cache = Cache::Coherent;
    const bool isStore = mnemonic.name == "st" || mnemonic.name == "red";
    const Operand& address = operands.at(isStore ? 0 : 1);
    const std::vector<Slot>& values = operands.at(isStore ? 1 : 0).slots;
    access.offset = address.offset;
    access.alignment = bytesOf(access.type) * values.size();
    Slot base = address.slots[0];
    if (mnemonic.name == "atom" || mnemonic.name == "red") {
      access.flushes = access.type == Type::F32 && access.space == Space::Global;
      for (const std::string_view operation : mnemonic.modifiers) {
        if (access.compute == nullptr) decodeArithmetic({operation}, access);
      }
    }
    if (mnemonic.name == "atom") {
      add(access, Kind::Atomic, values[0],
          {base, operands.at(2).slots[0], operands.back().slots[0]});
      return access.compute != nullptr;
    }
    // A vector's first element may overwrite the register that holds the address.
    if (values.size() > 1) addStep(access, "mov", kScratch, {std::exchange(base, kScratch)});
    for (const Slot value : values) {
      if (mnemonic.name == "red") {
        add(access, Kind::Atomic, kCarry, {base, value});
      } else {
        add(access, isStore ? Kind::Store : Kind::Load, value, {base, value});
      }
      access.alignment = bytesOf(access.type);
      access.offset += bytesOf(access.type);
    }
    return true;
  }

  bool addArithmetic(const Mnemonic& mnemonic, Instruction instruction,
                     const std::vector<Operand>& operands) {
    const std::string_view name = mnemonic.name;
    const std::vector<Slot>& outputs = operands.at(0).slots;
    if (name == "mov" && outputs.size() + operands.at(1).slots.size() > 2) {
      addRepacking(instruction, outputs, operands[1].slots);
      return true;
    }
    if (name == "cvta" && !mnemonic.has("global")) return false;
    std::array<Slot, 4> inputs{};
    for (std::size_t i = 1; i < operands.size(); ++i) inputs.at(i - 1) = operands[i].slots.at(0);
    if (name == "addc" || name == "subc" || name == "madc") inputs[3] = kCarry;
    const bool isTernary = (name == "min" || name == "max") && operands.size() == 4;
    decodeArithmetic(mnemonic, instruction);
    if (isTernary) {
      add(instruction, Kind::Compute, kScratch, inputs);
      inputs = {kScratch, inputs[2]};
    }
    add(instruction, Kind::Compute, outputs[0], inputs);
    if (mnemonic.has("relu")) {
      decodeArithmetic({"max"}, instruction);
      add(instruction, Kind::Compute, outputs[0], {outputs[0], kZero});
    }
    if (mnemonic.has("cc"))
      addStep(instruction, "bfe", kCarry, {outputs[0], constant(32), constant(1)});
    return instruction.compute != nullptr;
  }

  /// `mov {a, b}, c` or `mov c, {a, b}`.
  void addRepacking(const Instruction& move, const std::vector<Slot>& to,
                    const std::vector<Slot>& from) {
    const std::size_t count = std::max(to.size(), from.size());
    const Bits width = 8UL * bytesOf(move.type) / count;
    for (std::size_t i = 0; i < count; ++i) {
      if (to.size() > 1) {
        addStep(move, "shr", to[i], {from[0], constant(i * width)});
      } else {
        addStep(move, "bfi", to[0], {from[i], to[0], constant(i * width), constant(width)});
      }
    }
  }

  void parseCall(const Instruction& call) {
    std::vector<Slot> results;
    std::vector<Slot> arguments;
    if (tokens_.accept("(")) results = parseValuesUntil(")");
    tokens_.accept(",");
    const std::string_view name = tokens_.take();
    if (tokens_.accept(",") && tokens_.accept("(")) arguments = parseValuesUntil(")");
    if (!functions_.contains(name)) tokens_.fail(fmt::format("'{}' is not declared", name));
    const Function& function = functions_.at(name);
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const Variable& parameter = function.parameters.at(i);
      addCopy(call, constant(parameter.address), arguments[i], parameter.size);
    }
    calls_.emplace_back(program_.code.size(), name);
    add(call, Kind::Call, kScratch, {});
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Variable& result = function.results.at(i);
      addCopy(call, results[i], constant(result.address), result.size);
    }
  }

  void addCopy(Instruction step, Slot to, Slot from, std::size_t size) {
    step.space = Space::Private;
    step.type = Type::U32;
    for (step.offset = 0; std::cmp_less(step.offset, size); step.offset += 4) {
      add(step, Kind::Load, kScratch, {from});
      add(step, Kind::Store, kScratch, {to, kScratch});
    }
  }

  Tokens tokens_;
  DeviceMemory& memory_;
  Program program_;
  std::vector<std::unordered_map<std::string, Slot>> scopes_;
  std::unordered_map<Bits, Slot> constants_;
  std::unordered_map<std::string_view, Function> functions_;
  std::unordered_map<std::string_view, std::int64_t> labels_;
  /// Instructions whose targets are filled in once those are known.
  std::vector<std::pair<std::size_t, std::string_view>> jumps_, calls_;
};

}  // namespace

Program parse(std::string_view text, DeviceMemory& memory) {
  return Parser(text, memory).parseModule();
}

}  // namespace gridfuse::stand_in
