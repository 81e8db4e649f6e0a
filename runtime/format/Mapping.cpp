// Maps and unmaps pages.

#include "runtime/format/Mapping.h"

#include "runtime/format/Tensor.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

namespace raddle::format {

Status checkFitsInMemory(uint64_t sizeBytes) {
  struct sysinfo machine = {};
  if (sysinfo(&machine) != 0)
    return Error::fromErrno("cannot find the size of this machine's memory");
  uint64_t totalBytes =
      (machine.totalram + machine.totalswap) * machine.mem_unit;
  if (sizeBytes > totalBytes)
    return Error(Code::OutOfMemory, "cannot allocate ", sizeBytes,
                 " bytes: this machine has ", totalBytes, " bytes of memory");
  return {};
}

Mapping::~Mapping() {
  if (!pages.empty())
    munmap(pages.data(), pages.size());
}

Result<Mapping> Mapping::allocate(uint64_t sizeBytes) {
  constexpr uint64_t kHugePageBytes = 2 << 20;
  Mapping mapping;
  if (sizeBytes == 0)
    return mapping;
  RADDLE_TRY(checkFitsInMemory(sizeBytes));
  // Linux aligns a mapping for huge pages only if it is a whole number of them.
  bool isHuge = sizeBytes >= kHugePageBytes;
  if (isHuge)
    sizeBytes = alignUp(sizeBytes, kHugePageBytes);
  void *address = mmap(nullptr, sizeBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED)
    return Error::fromErrno("cannot allocate ", sizeBytes, " bytes");
  if (isHuge)
    madvise(address, sizeBytes, MADV_HUGEPAGE);
  mapping.pages = {static_cast<std::byte *>(address), sizeBytes};
  return mapping;
}

Result<Mapping> Mapping::ofFile(const FileDescriptor &file, Access access) {
  RADDLE_ASSIGN(uint64_t sizeBytes, file.sizeBytes());
  Mapping mapping;
  if (sizeBytes == 0)
    return mapping;
  int protection = access == Access::Read ? PROT_READ : PROT_READ | PROT_WRITE;
  void *address =
      mmap(nullptr, sizeBytes, protection, MAP_SHARED, file.get(), 0);
  if (address == MAP_FAILED)
    return Error::fromErrno("cannot map ", sizeBytes, " bytes");
  mapping.pages = {static_cast<std::byte *>(address), sizeBytes};
  return mapping;
}

Result<Mapping> Mapping::ofFile(const std::string &path) {
  RADDLE_ASSIGN(FileDescriptor file, FileDescriptor::openForReading(path));
  Result<Mapping> mapping = ofFile(file);
  if (!mapping.ok())
    return mapping.error().within(path);
  return mapping;
}

Status Mapping::growTo(uint64_t sizeBytes) {
  if (pages.size() >= sizeBytes)
    return {};
  *this = {};
  RADDLE_ASSIGN(*this, allocate(sizeBytes));
  return {};
}

void Mapping::shrinkTo(std::span<const std::byte> part) {
  size_t offset = part.data() - pages.data();
  size_t begin = offset - offset % getpagesize();
  size_t end =
      std::min(alignUp(offset + part.size(), getpagesize()), pages.size());
  if (begin != 0)
    munmap(pages.data(), begin);
  if (end != pages.size())
    munmap(pages.data() + end, pages.size() - end);
  pages = pages.subspan(begin, end - begin);
}

void Mapping::evict(std::span<const std::byte> part) const {
  size_t begin = part.data() - pages.data();
  size_t slack = begin % getpagesize();
  madvise(pages.data() + begin - slack, part.size() + slack, MADV_DONTNEED);
}

} // namespace raddle::format
