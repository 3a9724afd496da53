// What libgridfuse_runtime has in place of jit/.

#include "runtime/api/guard.hpp"
#include "runtime/programs/compiler.hpp"
#include "runtime/reject.hpp"

namespace gridfuse {
namespace {

gridfuse_status refuse(gridfuse_value* output) {
  if (output != nullptr) *output = gridfuse_none();
  return guarded(
      [] { reject(ErrorKind::Call, "libgridfuse_runtime has no compiler; link libgridfuse"); });
}

}  // namespace

std::unique_ptr<Compiler> openSource(const SourceFile& file,
                                     const std::optional<std::filesystem::path>& /*folder*/) {
  reject(ErrorKind::File,
         "{} is not a package, and libgridfuse_runtime has no compiler; make one with `gridfuse "
         "compile --emit package`",
         file.name);
}

std::unique_ptr<Compiler> openPackagedSources(const std::vector<SourceFile>& /*sources*/) {
  return nullptr;
}

std::string describeCompiler() { return "compiler: none; this library runs packages\n"; }

}  // namespace gridfuse

gridfuse_status gridfuse_emit(gridfuse_function*, const gridfuse_value*, size_t, const char*,
                              gridfuse_value* output) {
  return gridfuse::refuse(output);
}

gridfuse_status gridfuse_explain(gridfuse_function*, const gridfuse_value*, size_t, const char*,
                                 gridfuse_value* output) {
  return gridfuse::refuse(output);
}

gridfuse_status gridfuse_partition(gridfuse_function*, const gridfuse_value*, size_t, const char*,
                                   gridfuse_value* output) {
  return gridfuse::refuse(output);
}

gridfuse_status gridfuse_bench(const gridfuse_program*, gridfuse_function*, const gridfuse_value*,
                               size_t, const gridfuse_call_options*, gridfuse_value* output) {
  return gridfuse::refuse(output);
}
