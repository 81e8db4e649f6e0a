// What `raddle plan` prints.

#ifndef RADDLE_TOOLS_RADDLE_TRANSLATE_PLANREPORT_H
#define RADDLE_TOOLS_RADDLE_TRANSLATE_PLANREPORT_H

#include "passes/search/SmallerLayouts.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle {

constexpr std::pair<StringLiteral, double simulate::Breakdown::*> kTimeParts[] =
    {{"compute", &simulate::Breakdown::compute},
     {"recompute", &simulate::Breakdown::recompute},
     {"communication", &simulate::Breakdown::communication},
     {"optimizer", &simulate::Breakdown::optimizer},
     {"bubble", &simulate::Breakdown::bubble}};

constexpr std::pair<StringLiteral, double simulate::Memory::*> kMemoryParts[] =
    {{"weights", &simulate::Memory::weights},
     {"gradients", &simulate::Memory::gradients},
     {"optimizer", &simulate::Memory::optimizer},
     {"activations", &simulate::Memory::activations},
     {"cache", &simulate::Memory::cache},
     {"workspace", &simulate::Memory::workspace}};

double peakBytesOf(const simulate::Simulation &simulation);
std::string describeShares(ArrayRef<simulate::BatchShare> shares);

/// `module` is the model, as the search leaves it.
std::string reportAsText(const simulate::Choice &choice,
                         const SmallerLayouts &smaller, ModuleOp module,
                         const cluster::Cluster &cluster);
std::string reportAsJson(const simulate::Choice &choice,
                         const SmallerLayouts &smaller, ModuleOp module,
                         const cluster::Cluster &cluster);

std::string formatJoules(double joules);
/// Of each stage. Empty if all are the highest.
std::string describeClocks(const simulate::Simulation &step);

} // namespace raddle

#endif // RADDLE_TOOLS_RADDLE_TRANSLATE_PLANREPORT_H
