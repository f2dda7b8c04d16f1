// A word count whose tokeniser is a generator, with iostreams, strings and containers.
// not-with: -stdlib=libc++ Debian 12 has libc++ 22's headers but 19's shared library, which lacks what this uses
// check-stops: not-modelled `std::__detail::_Prime_rehash_policy::_M_next_bkt`
#include <algorithm>
#include <iomanip>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <unordered_set>
#include <vector>

#include "../include/generator.h"

Generator<std::string> lines(std::string text) {
  std::istringstream in(text);
  for (std::string line; std::getline(in, line);) co_yield line;
}

Generator<std::pair<int, std::string>> words(Generator<std::string> source) {
  int number = 0;
  for (const auto& line : source) {
    std::istringstream in(line);
    ++number;
    for (std::string word; in >> word;) {
      std::erase_if(word, [](unsigned char c) { return std::ispunct(c); });
      std::transform(word.begin(), word.end(), word.begin(), [](unsigned char c) { return std::tolower(c); });
      if (word == "stop") throw std::invalid_argument("told to stop on line " + std::to_string(number));
      co_yield {number, word};
    }
  }
}

int main() {
  const std::unordered_set<std::string> dull{"a", "the", "and"};
  std::map<std::string, std::vector<int>> index;
  try {
    for (const auto& [line, word] : words(lines("The frame holds a promise,\nand the promise holds a value.\n"
                                                "A value outlives the frame; incomprehensibilities do too.\nStop here")))
      if (!dull.contains(word)) index[word].push_back(line);
  } catch (const std::logic_error& error) {
    std::cout << "error: " << std::quoted(error.what()) << '\n';
  }

  std::vector<std::pair<std::string, std::vector<int>>> ranked(index.begin(), index.end());
  std::stable_sort(ranked.begin(), ranked.end(), [](auto& a, auto& b) { return a.second.size() > b.second.size(); });
  for (const auto& [word, places] : ranked) {
    std::cout << std::left << std::setw(24) << std::setfill('.') << word << std::fixed << std::setprecision(3)
              << static_cast<double>(places.size()) / ranked.size();
    for (int line : places) std::cout << ' ' << std::showbase << std::hex << line << std::dec;
    std::cout << '\n';
  }

  try {
    std::istringstream in("twelve");
    in.exceptions(std::ios::failbit);
    int number;
    in >> number;
  } catch (const std::ios::failure&) {
    std::cout << "not a number" << std::endl;
  }
}
