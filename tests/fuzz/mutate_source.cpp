// Changing bytes nearly always gives a syntax error. So most changes are to whole tokens and lines,
// which reach the evaluator and the passes.

#include <algorithm>
#include <random>
#include <string>
#include <string_view>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(char* bytes, std::size_t size, std::size_t most);

namespace {

using Pieces = std::vector<std::string_view>;

constexpr std::string_view kValues =
    "0 1 -1 2 3 33 64 0.0 -0.5 1e308 nan inf 1j 2**31 2**62 -2**63 True None ... () [] '' (0,1) "
    "[1,0] ::-1 1: :0 f16 bf16 u8 i64 u64 bool c64 ones(0) ones((1,4)) arange(4) array(2)";
constexpr std::string_view kOperators = "+ - * / // % ** @ & | ^ << >> < <= == != , = += : and";
constexpr std::string_view kFunctions =
    "sum max argmax any prod cumsum mean var where abs sqrt sin floor len int float bool tuple "
    "list range grid zeros zeros_like array arange copy ravel flip transpose squeeze diff grad "
    "stop_gradient static stack concatenate roll repeat tile pad take reshape diagonal softmax";

Pieces split(std::string_view text, char separator) {
  Pieces pieces;
  for (std::size_t start = 0; start < text.size(); start += pieces.back().size() + 1) {
    pieces.push_back(text.substr(start, text.find(separator, start) - start));
  }
  return pieces;
}

bool isOfWord(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }
bool isOfOperator(char c) { return std::string_view("+-*/%@&|^<>=!").find(c) != std::string::npos; }

/// The longest runs of such characters.
Pieces runsOf(std::string_view text, bool (*belongs)(char)) {
  Pieces runs;
  for (const auto* next = text.begin();
       (next = std::find_if(next, text.end(), belongs)) != text.end();) {
    next = runs.emplace_back(next, std::find_if_not(next, text.end(), belongs)).end();
  }
  return runs;
}

std::string mutated(std::string_view text, std::minstd_rand& random) {
  const auto any = [&](const Pieces& pieces) {
    return pieces.empty() ? text : pieces[random() % pieces.size()];
  };
  const auto replaced = [&](std::string_view part, const std::string& by) {
    return std::string(text).replace(part.begin() - text.begin(), part.size(), by);
  };
  const auto oneOf = [&](std::string_view words) { return std::string(any(split(words, ' '))); };
  // A function's heading is left alone, so that its body still means something.
  const std::size_t heading = text.find("):", text.rfind("def "));
  const std::string_view body = heading == std::string::npos ? text : text.substr(heading + 2);
  const Pieces words = runsOf(body, isOfWord);
  const std::string_view word = any(words);
  const std::string own(word);
  const std::string_view line = any(split(body, '\n'));
  switch (random() % 8) {
    case 0: return replaced(word, std::string(any(words)));
    case 1: return replaced(word, oneOf(kValues));
    case 2: return replaced(word, oneOf(kFunctions));
    case 3: return replaced(word, oneOf(kFunctions) + "(" + own + ")");
    case 4: return replaced(word, own + "[" + oneOf(kValues) + "]");
    case 5: return replaced(word, own + " " + oneOf(kOperators) + " " + oneOf(kValues));
    case 6: return replaced(any(runsOf(body, isOfOperator)), oneOf(kOperators));
    default: return replaced(line, std::string(any(split(body, '\n'))) + "\n" + std::string(line));
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] std::size_t LLVMFuzzerCustomMutator(char* bytes,
                                                                              std::size_t size,
                                                                              std::size_t most,
                                                                              unsigned seed) {
  std::minstd_rand random(seed);
  if (random() % 4 == 0) return LLVMFuzzerMutate(bytes, size, most);
  return mutated({bytes, size}, random).copy(bytes, most);
}
