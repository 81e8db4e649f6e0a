// The functions that fill the table `ArrowPlugin`.

#ifndef RADDLE_RUNTIME_STORAGE_ARROW_EXPORTS_H
#define RADDLE_RUNTIME_STORAGE_ARROW_EXPORTS_H

#include "runtime/storage/Plugin.h"

namespace raddle::storage {

FileSystem &objectStores();
Result<Mounts> parseMounts(const std::string &text,
                           const std::string &fileName);
Result<std::vector<RowGroup>> listRowGroups(const Reader &file);
Result<DenseRows> readColumn(const Reader &file, const ColumnRequest &request);

} // namespace raddle::storage

#endif // RADDLE_RUNTIME_STORAGE_ARROW_EXPORTS_H
