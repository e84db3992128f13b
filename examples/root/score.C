// Scores each entry of an RDataFrame with the model iris, on several threads, and saves the result as a tree.
#include <ROOT/RDataFrame.hxx>
#include <TROOT.h>

R__ADD_INCLUDE_PATH(lib)
#include "iris.h"
R__LOAD_LIBRARY(lib/libiris.so)

void score() {
    ROOT::EnableImplicitMT(2);
    ROOT::RDataFrame frame(10000);
    auto measure = [](ULong64_t entry) { return ROOT::RVecF{5.9f, 2.8f, 1 + entry * 5e-4f, 1.3f}; };

    std::vector<sofie::models::iris> sessions(frame.GetNSlots());
    auto versicolor = [&](unsigned slot, const ROOT::RVecF &flower) {
        auto [species] = sessions[slot].run({sofie::View(flower, {1, 4})});
        return sofie::data<float>(species)[1];
    };
    auto scored = frame.Define("flower", measure, {"rdfentry_"}).DefineSlot("versicolor", versicolor, {"flower"});

    auto mean = scored.Mean<float>("versicolor");
    scored.Snapshot("flowers", "scored.root", {"flower", "versicolor"});
    printf("%zu sessions, mean score %.4f\n", sessions.size(), *mean);
}
