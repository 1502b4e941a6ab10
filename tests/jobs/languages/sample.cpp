// Prints its argument, a line of its input, and a root from a thread.
#include <cmath>
#include <iostream>
#include <span>
#include <string>
#include <thread>

int main(int argc, char **argv)
{
    std::string line;
    std::getline(std::cin, line);
    double root = 0;
    std::jthread([&] { root = std::sqrt(8.0 * argc); }).join();
    std::cout << std::span(argv, argc).back() << ' ' << line << ' ' << root << '\n';
}
