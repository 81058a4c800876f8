// Endless loops, long computations and polling that the sign `repeats` was not tuned on. A thread ticks beside each.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <complex>
#include <map>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace shop {
std::atomic<long> total;

[[gnu::noinline]] void read_numbers() {
  std::istringstream text("1 2 x");
  for (int number; !text.eof();) text >> number;
}

[[gnu::noinline]] void resolve(std::map<std::string, std::string> aliases) {
  for (std::string name = "a"; aliases.count(name);) name = aliases[name];
}

[[gnu::noinline]] void arrange() {
  std::vector<int> order(30);
  for (int place = 0; place < 30; place++) order[place] = place;
  while (std::next_permutation(order.begin(), order.end())) {}
}

[[gnu::noinline]] void escape() {
  std::complex<double> point;
  while (std::norm(point) < 4) point = point * point + std::complex<double>(-1.9, 0);
  total = point.real();
}

[[gnu::noinline]] void count_bytes() {
  auto *digits = new volatile unsigned char[12]();
  for (int place = 0; place < 12;)
    for (place = 0; place < 12 && !(digits[place] = digits[place] + 1);) place++;
}

[[gnu::noinline]] void poll_politely() {
  while (!total.load()) __builtin_ia32_pause();
}

[[gnu::noinline]] void poll_until_due() {
  auto due = std::chrono::steady_clock::now() + std::chrono::hours(9);
  while (!total.load() && std::chrono::steady_clock::now() < due) {}
}
}

int main(int, char **arguments) {
  std::thread([] { for (;;) std::this_thread::sleep_for(std::chrono::milliseconds(500)); }).detach();
  std::map<std::string, void (*)()>{
      {"read_numbers", shop::read_numbers}, {"resolve", [] { shop::resolve({{"a", "b"}, {"b", "a"}}); }},
      {"arrange", shop::arrange}, {"escape", shop::escape}, {"count_bytes", shop::count_bytes},
      {"poll_politely", shop::poll_politely}, {"poll_until_due", shop::poll_until_due},
  }.at(arguments[1])();
}
