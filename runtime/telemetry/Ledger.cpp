// Loads the SQLite plug-in on first use.

#include "runtime/telemetry/Ledger.h"

#include "runtime/job/Siblings.h"

namespace raddle::telemetry {

Result<const LedgerPlugin *> loadLedger() {
  Result<const void *> loaded =
      runtime::loadSiblingPlugin(LedgerPlugin::kLibrary, LedgerPlugin::kSymbol);
  if (!loaded.ok())
    return loaded.error().within("accounting needs SQLite");
  return static_cast<const LedgerPlugin *>(*loaded);
}

std::string ledgerPath(const std::string &given) {
  const char *usual = std::getenv("RADDLE_JOBS");
  return given.empty() && usual ? usual : given;
}

} // namespace raddle::telemetry
