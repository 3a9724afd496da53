#include <cerrno>
#include <cstdio>
#include <system_error>

#include "runtime/api/guard.hpp"
#include "runtime/programs/program.hpp"
#include "runtime/reject.hpp"

using namespace gridfuse;

namespace {

std::string readProgram(const char* path) {
  // Past these the file is refused anyway, and it may have no end.
  constexpr std::size_t kMaxSource = 16 << 20;
  constexpr std::size_t kMaxPackage = 1 << 30;
  const auto close = [](std::FILE* open) { std::fclose(open); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path, "rbe"));
  std::string bytes;
  std::array<char, 16384> chunk{};
  while (file && bytes.size() <= (isPackage(bytes) ? kMaxPackage : kMaxSource)) {
    const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get());
    bytes.append(chunk.data(), count);
    if (count < chunk.size()) break;
  }
  if (!file || std::ferror(file.get()) != 0) {
    reject(ErrorKind::File, "cannot read {}: {}", path, std::generic_category().message(errno));
  }
  return bytes;
}

gridfuse_load_options orDefaults(const gridfuse_load_options* options) {
  return options != nullptr ? *options : gridfuse_load_options{};
}

}  // namespace

gridfuse_status gridfuse_load(const char* path, gridfuse_program** program) {
  return gridfuse_load_with(path, nullptr, program);
}

gridfuse_status gridfuse_load_with(const char* path, const gridfuse_load_options* options,
                                   gridfuse_program** program) {
  return guarded([&] {
    required(program, "program") = nullptr;
    const std::string bytes = readProgram(&required(path, "path"));
    const std::filesystem::path folder = std::filesystem::path(path).parent_path();
    gridfuse_load_options own = orDefaults(options);
    own.name = path;
    own.folder = folder.c_str();
    own.first_line = 1;
    *program = new gridfuse_program(bytes, own);
  });
}

gridfuse_status gridfuse_load_text(const char* text, size_t length,
                                   const gridfuse_load_options* options,
                                   gridfuse_program** program) {
  return guarded([&] {
    required(program, "program") = nullptr;
    if (length != 0) required(text, "text");
    *program = new gridfuse_program({text, length}, orDefaults(options));
  });
}

void gridfuse_unload(gridfuse_program* program) { delete program; }

gridfuse_source gridfuse_program_source(const gridfuse_program* program) {
  if (program == nullptr) return {"", "", 1};
  const SourceFile& source = program->source();
  return {source.name.c_str(), source.text.c_str(), source.firstLine};
}

size_t gridfuse_function_count(const gridfuse_program* program) {
  return program != nullptr ? program->functions.size() : 0;
}

gridfuse_function* gridfuse_function_at(const gridfuse_program* program, size_t index) {
  return index < gridfuse_function_count(program) ? program->functions[index].get() : nullptr;
}

gridfuse_status gridfuse_find(const gridfuse_program* program, const char* name,
                              gridfuse_function** function) {
  return guarded([&] {
    required(function, "function") = nullptr;
    *function = &required(program, "program").find(name);
  });
}

const gridfuse_entry* gridfuse_describe(const gridfuse_function* function) {
  return function != nullptr ? &function->description() : nullptr;
}

gridfuse_status gridfuse_backward(gridfuse_function* function, const size_t* arrays,
                                  size_t array_count, gridfuse_function** backward) {
  return guarded([&] {
    required(backward, "backward") = nullptr;
    if (array_count != 0) required(arrays, "arrays");
    FunctionName name = required(function, "function").name;
    name.backwards.emplace_back(arrays, arrays + array_count);
    *backward = &function->derive(name);
  });
}

gridfuse_status gridfuse_stage(gridfuse_function* function, const char* name,
                               gridfuse_function** stage) {
  return guarded([&] {
    required(stage, "stage") = nullptr;
    FunctionName derived = required(function, "function").name;
    derived.stage = &required(name, "name");
    *stage = &function->derive(derived);
  });
}
