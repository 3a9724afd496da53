#include "codegen/emit/line_table.hpp"

#include <llvm/BinaryFormat/Dwarf.h>
#include <llvm/DebugInfo/DWARF/DWARFContext.h>
#include <llvm/IR/DIBuilder.h>
#include <llvm/Object/ELFObjectFile.h>

#include <algorithm>

namespace gridfuse::codegen {

void beginLineTable(Builder& builder, std::string file) {
  const auto detail = builder.machine().isGpu() ? llvm::DICompileUnit::DebugDirectivesOnly
                                                : llvm::DICompileUnit::LineTablesOnly;
  // The name goes between quotes in PTX, which must be ASCII.
  std::ranges::replace_if(
      file, [](char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; }, '?');
  llvm::Module& module = builder.module();
  module.addModuleFlag(llvm::Module::Warning, "Debug Info Version", llvm::DEBUG_METADATA_VERSION);
  llvm::DIBuilder debug(module);
  llvm::DIFile* source = debug.createFile(file, "");
  debug.createCompileUnit(llvm::DISourceLanguageName(llvm::dwarf::DW_LANG_Python), source,
                          "gridfuse",
                          /*isOptimized=*/true, "", 0, "", detail);
  llvm::Function* function = builder.GetInsertBlock()->getParent();
  function->setSubprogram(debug.createFunction(
      source, function->getName(), "", source, 0,
      debug.createSubroutineType(debug.getOrCreateTypeArray({})), 0, llvm::DINode::FlagZero,
      llvm::DISubprogram::SPFlagDefinition | llvm::DISubprogram::SPFlagOptimized));
  debug.finalize();
}

void setLine(Builder& builder, int line) {
  if (llvm::DISubprogram* scope = builder.GetInsertBlock()->getParent()->getSubprogram()) {
    builder.SetCurrentDebugLocation(llvm::DILocation::get(builder.getContext(), line, 0, scope));
  }
}

std::vector<KernelCode::Line> readLineTable(std::string_view object) {
  const auto elf = llvm::cantFail(llvm::object::ELF64LEObjectFile::create({object, "kernel"}));
  const auto dwarf = llvm::DWARFContext::create(elf);
  std::vector<KernelCode::Line> lines;
  for (const auto& unit : dwarf->compile_units()) {
    const llvm::DWARFDebugLine::LineTable* table = dwarf->getLineTableForUnit(unit.get());
    if (table == nullptr) continue;
    for (const llvm::DWARFDebugLine::Row& row : table->Rows) {
      // Code of no line, such as a loop's own counting, is counted with the line before it.
      const auto number = static_cast<std::int32_t>(row.Line);
      if (number != 0 && (row.EndSequence || lines.empty() || lines.back().number != number)) {
        lines.push_back({static_cast<std::int64_t>(row.Address.Address), number});
      }
    }
  }
  return lines;
}

}  // namespace gridfuse::codegen
