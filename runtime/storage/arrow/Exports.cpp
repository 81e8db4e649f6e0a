// The one symbol of the Arrow plug-in.

#include "runtime/storage/arrow/Exports.h"

using namespace raddle::storage;

extern "C" __attribute__((visibility("default")))
const ArrowPlugin raddleArrowPlugin = {RADDLE_VERSION, objectStores,
                                       parseMounts, listRowGroups, readColumn};
