// The job database's format, version 1.

#include "runtime/telemetry/Ledger.h"

#include <functional>
#include <memory>
#include <sqlite3.h>

namespace raddle::telemetry {
namespace {
constexpr int64_t kVersion = 1;
/// "RDLJ"
constexpr int64_t kApplication = 0x52444c4a;
constexpr int kPatienceMilliseconds = 5000;

using Field = std::variant<int64_t JobRecord::*, double JobRecord::*,
                           std::string JobRecord::*>;
constexpr const char *kTypes[] = {"INTEGER", "REAL", "TEXT"};
constexpr std::pair<const char *, Field> kColumns[] = {
    {"started", &JobRecord::started},
    {"name", &JobRecord::name},
    {"plan", &JobRecord::plan},
    {"state", &JobRecord::state},
    {"devices", &JobRecord::devices},
    {"first_step", &JobRecord::firstStep},
    {"last_step", &JobRecord::lastStep},
    {"faults", &JobRecord::faults},
    {"seconds", &JobRecord::seconds},
    {"useful_seconds", &JobRecord::usefulSeconds},
    {"joules", &JobRecord::joules},
    {"estimated_joules", &JobRecord::estimatedJoules},
    {"cost", &JobRecord::cost}};

void bindValue(sqlite3_stmt *statement, int place, int64_t value) {
  sqlite3_bind_int64(statement, place, value);
}
void bindValue(sqlite3_stmt *statement, int place, double value) {
  sqlite3_bind_double(statement, place, value);
}
void bindValue(sqlite3_stmt *statement, int place, const std::string &value) {
  sqlite3_bind_text(statement, place, value.data(), int(value.size()),
                    SQLITE_STATIC);
}
void readValue(sqlite3_stmt *row, int place, int64_t &value) {
  value = sqlite3_column_int64(row, place);
}
void readValue(sqlite3_stmt *row, int place, double &value) {
  value = sqlite3_column_double(row, place);
}
void readValue(sqlite3_stmt *row, int place, std::string &value) {
  const auto *text =
      reinterpret_cast<const char *>(sqlite3_column_text(row, place));
  value = text ? text : "";
}

class Database {
public:
  using Use = std::function<void(sqlite3_stmt *)>;

  /// Within a transaction, which ends with `COMMIT` or is rolled back.
  Status open(const std::string &file, bool writes) {
    path = file;
    sqlite3 *opened = nullptr;
    // With a folder, a name such as ":memory:" is a file's like any other.
    int result = sqlite3_open_v2(
        (path.starts_with('/') ? path : "./" + path).c_str(), &opened,
        SQLITE_OPEN_READWRITE | (writes ? SQLITE_OPEN_CREATE : 0), nullptr);
    handle.reset(opened);
    if (result != SQLITE_OK)
      return failure();
    sqlite3_busy_timeout(opened, kPatienceMilliseconds);
    RADDLE_TRY(run(writes ? "BEGIN IMMEDIATE" : "BEGIN"));
    int64_t facts[3] = {};
    RADDLE_TRY(run("SELECT application_id, user_version, (SELECT count(*) FROM "
                   "sqlite_schema) "
                   "FROM pragma_application_id, pragma_user_version",
                   {}, [&](sqlite3_stmt *row) {
                     for (int place = 0; place < 3; ++place)
                       readValue(row, place, facts[place]);
                   }));
    auto [application, version, tables] = facts;
    if (tables == 0 && writes)
      return create();
    if (application != kApplication)
      return Error(Code::InvalidArgument, path,
                   " is not a job database of Raddle's; name another file");
    if (version != kVersion)
      return Error(Code::Unsupported, path, " has job database version ",
                   version, ", but this Raddle reads version ", kVersion,
                   "; upgrade Raddle");
    return {};
  }

  Status run(const std::string &text, const Use &bind = {},
             const Use &read = {}) {
    sqlite3_stmt *statement = nullptr;
    if (sqlite3_prepare_v2(handle.get(), text.c_str(), -1, &statement,
                           nullptr) != SQLITE_OK)
      return failure();
    std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> owner(
        statement, sqlite3_finalize);
    if (bind)
      bind(statement);
    int result = 0;
    while ((result = sqlite3_step(statement)) == SQLITE_ROW)
      read(statement);
    return result == SQLITE_DONE ? Status() : failure();
  }

  int64_t lastId() const { return sqlite3_last_insert_rowid(handle.get()); }

private:
  Status create() {
    std::string columns;
    for (const auto &[name, field] : kColumns)
      columns += joinText(", ", name, ' ', kTypes[field.index()]);
    RADDLE_TRY(run("CREATE TABLE jobs (id INTEGER PRIMARY KEY AUTOINCREMENT" +
                   columns + ")"));
    RADDLE_TRY(run(joinText("PRAGMA application_id = ", kApplication)));
    return run(joinText("PRAGMA user_version = ", kVersion));
  }

  Error failure() const {
    return Error(Code::Io, "cannot use the job database ", path, ": ",
                 sqlite3_errmsg(handle.get()));
  }

  std::string path;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> handle{nullptr,
                                                            sqlite3_close};
};

std::string columnNames() {
  std::string names = "id";
  for (const auto &[name, field] : kColumns)
    names += joinText(", ", name);
  return names;
}

Status store(const std::string &path, JobRecord &record) {
  Database database;
  RADDLE_TRY(database.open(path, /*writes=*/true));
  std::string places = "?";
  for (size_t count = std::size(kColumns); count > 0; --count)
    places += ", ?";
  RADDLE_TRY(database.run(
      "REPLACE INTO jobs (" + columnNames() + ") VALUES (" + places + ")",
      [&](sqlite3_stmt *statement) {
        if (record.id != 0)
          bindValue(statement, 1, record.id);
        for (int place = 2; const auto &[name, field] : kColumns)
          std::visit(
              [&](auto member) {
                bindValue(statement, place++, record.*member);
              },
              field);
      }));
  RADDLE_TRY(database.run("COMMIT"));
  record.id = database.lastId();
  return {};
}

Result<std::vector<JobRecord>> list(const std::string &path) {
  Database database;
  RADDLE_TRY(database.open(path, /*writes=*/false));
  std::vector<JobRecord> records;
  RADDLE_TRY(database.run(
      "SELECT " + columnNames() + " FROM jobs ORDER BY id", {},
      [&](sqlite3_stmt *row) {
        JobRecord &record = records.emplace_back();
        readValue(row, 0, record.id);
        for (int place = 1; const auto &[name, field] : kColumns)
          std::visit(
              [&](auto member) { readValue(row, place++, record.*member); },
              field);
      }));
  return records;
}
} // namespace

extern "C" __attribute__((visibility("default")))
const LedgerPlugin raddleLedgerPlugin = {RADDLE_VERSION, store, list};

} // namespace raddle::telemetry
