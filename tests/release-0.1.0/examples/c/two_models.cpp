// Runs the models iris and digits in one program.
#include <iostream>
#include <vector>

#include "digits.h"
#include "iris.h"

int main() try {
    sofie::models::iris iris;
    std::vector<float> flower{5.9f, 2.8f, 4.3f, 1.3f};
    auto [species] = iris.run({sofie::View(flower, {1, 4})});
    std::cout << "versicolor: " << std::boolalpha << (sofie::data<float>(species)[1] > 0.5f) << "\n";

    std::vector<float> stroke(8 * 8);
    for (size_t row = 0; row < 8; row++) stroke[8 * row + 3] = stroke[8 * row + 4] = 16;
    sofie::models::digits digits;
    auto outputs = digits.run({sofie::View(stroke, {1, 1, 8, 8})});
    std::cout << "digit: " << *sofie::data<int64_t>(outputs[0]) << "\n";
} catch (const sofie::Error &error) {
    std::cerr << error.what() << "\n";
    return 1;
}
