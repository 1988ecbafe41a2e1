#include <taut/taut.h>

int main() {
  taut::Tokens tokens;
#include "snippet.inc"
  return tokens.size() == 4 && generator.generate({{5, 9, 2}}, {.max_new_tokens = 4})[0] == tokens
             ? 0
             : 1;
}
