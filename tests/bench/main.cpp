#include <cstdio>
#include <map>

#include "tool.hpp"

int main(int count, char** words) {
  using namespace bulkhead::bench;
  const std::map<std::string_view, decltype(&spawn)> commands{
      {"spawn", spawn}, {"compute", compute}, {"deadline", deadline}, {"echo", echo}, {"relay", relay}, {"load", load}};
  if (count < 2 || !commands.contains(words[1])) return 2;
  const auto done = commands.at(words[1])({words + 2, words + count});
  if (!done) std::fprintf(stderr, "bench-tool %s: %s\n", words[1], done.error().message.c_str());
  return done ? 0 : 1;
}
