// Takes over copies of NVIDIA's runtime that are linked into the program or its libraries, as nvcc does by
// default. Each API function that .symtab names is overwritten with a jump to the stand-in.
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client.h"

enum { kFarJumpBytes = 12, kNearJumpBytes = 5 };

typedef struct {
  const Elf64_Sym *begin, *end;
  const char* names;
} Symbols;

typedef struct {
  uintptr_t inside;  // 0 asks for the main program
  struct dl_phdr_info found;
} Search;

static const Elf64_Shdr* section_named(const char* file, const char* name) {
  const Elf64_Ehdr* header = (const Elf64_Ehdr*)file;
  const Elf64_Shdr* sections = (const Elf64_Shdr*)(file + header->e_shoff);
  for (int i = 0; i < header->e_shnum; ++i)
    if (!strcmp(file + sections[header->e_shstrndx].sh_offset + sections[i].sh_name, name))
      return &sections[i];
  return NULL;
}

static Symbols symbols_in(const char* file, const char* table_name) {
  const Elf64_Shdr* table = section_named(file, table_name);
  if (!table) return (Symbols){0};
  const Elf64_Shdr* sections = (const Elf64_Shdr*)(file + ((const Elf64_Ehdr*)file)->e_shoff);
  const Elf64_Sym* begin = (const Elf64_Sym*)(file + table->sh_offset);
  return (Symbols){begin, begin + table->sh_size / sizeof *begin, file + sections[table->sh_link].sh_offset};
}

static const Elf64_Sym* find(Symbols symbols, const char* name) {
  for (const Elf64_Sym* symbol = symbols.begin; symbol != symbols.end; ++symbol)
    if (!strcmp(symbols.names + symbol->st_name, name)) return symbol;
  return NULL;
}

static bool defines(Symbols symbols, const char* name) {
  const Elf64_Sym* symbol = find(symbols, name);
  return symbol && symbol->st_shndx != SHN_UNDEF;
}

static void* stand_in_for(Symbols symbols, const Elf64_Sym* symbol, const char* library) {
  const char* name = symbols.names + symbol->st_name;
  if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF) return NULL;
  return strncmp(name, "cuda", 4) && strncmp(name, "__cuda", 6) ? NULL : dlvsym(RTLD_DEFAULT, name, library);
}

static void write_far_jump(char* code, void* target) {
  memcpy(code, "\x48\xb8", 2);  // movabs rax
  memcpy(code + 2, &target, sizeof target);
  memcpy(code + 10, "\xff\xe0", 2);  // jmp rax
}

static void write_near_jump(char* code, char* target) {
  const int32_t distance = target - (code + kNearJumpBytes);
  code[0] = '\xe9';
  memcpy(code + 1, &distance, sizeof distance);
}

static void protect_code(const struct dl_phdr_info* object, int protection) {
  for (int i = 0; i < object->dlpi_phnum; ++i) {
    const Elf64_Phdr* segment = &object->dlpi_phdr[i];
    if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X)) continue;
    const uintptr_t start = object->dlpi_addr + segment->p_vaddr, page = start & -(uintptr_t)getpagesize();
    const int writable = segment->p_flags & PF_W ? PROT_WRITE : 0;
    if (mprotect((void*)page, start + segment->p_memsz - page, protection | writable))
      give_up("cannot redirect the static CUDA runtime; rebuild with -cudart shared");
  }
}

static void patch(const struct dl_phdr_info* object, Symbols symbols, const char* library) {
  // A function too short for a far jump borrows room from the body of the longest, which no longer runs.
  const Elf64_Sym* longest = NULL;
  for (const Elf64_Sym* symbol = symbols.begin; symbol != symbols.end; ++symbol)
    if ((!longest || symbol->st_size > longest->st_size) && stand_in_for(symbols, symbol, library))
      longest = symbol;
  if (!longest) return;
  char* spare = (char*)object->dlpi_addr + longest->st_value + longest->st_size;

  protect_code(object, PROT_READ | PROT_WRITE);
  for (const Elf64_Sym* symbol = symbols.begin; symbol != symbols.end; ++symbol) {
    void* target = stand_in_for(symbols, symbol, library);
    char* code = (char*)object->dlpi_addr + symbol->st_value;
    if (target && symbol->st_size >= kFarJumpBytes) {
      write_far_jump(code, target);
    } else if (target && symbol->st_size >= kNearJumpBytes) {
      write_far_jump(spare -= kFarJumpBytes, target);
      write_near_jump(code, spare);
    }
  }
  protect_code(object, PROT_READ | PROT_EXEC);
  dlerror();
}

static void refuse(uint32_t reason, const char* path) {
  ask(this_thread(), &(Request){.call = reason, .words = {(uint64_t)path}});
}

// A guest sets this while a package loads closed libraries that will not be called.
EXPORTED bool archsim_loads_unused;

static void examine(const struct dl_phdr_info* object, const char* file, const char* path) {
  static const char kRegister[] = "__cudaRegisterFatBinary";
  const Symbols exported = symbols_in(file, ".dynsym");
  const Symbols symbols = strstr(path, "libcudart") ? exported : symbols_in(file, ".symtab");
  if (!defines(symbols, kRegister)) {
    if (section_named(file, ".nvFatBinSegment") && !find(exported, kRegister)) refuse(kRefuseStripped, path);
  } else if (defines(symbols, "cudaGetDeviceProperties_v2")) {
    patch(object, symbols, "libcudart.so.12");
  } else if (defines(symbols, "cudaLibraryLoadData")) {
    patch(object, symbols, "libcudart.so.13");
  } else {
    refuse(kRefuseOldRuntime, path);
  }
}

static int match(struct dl_phdr_info* object, size_t size, void* data) {
  (void)size;
  Search* search = data;
  for (int i = 0; i < object->dlpi_phnum; ++i) {
    const Elf64_Phdr* segment = &object->dlpi_phdr[i];
    if (search->inside && search->inside - object->dlpi_addr - segment->p_vaddr >= segment->p_memsz) continue;
    memcpy(&search->found, object, offsetof(struct dl_phdr_info, dlpi_adds));
    return 1;
  }
  return 0;
}

static void redirect(uintptr_t inside) {
  static bool main_program_seen;
  Search search = {.inside = inside};
  if (!dl_iterate_phdr(match, &search)) return;
  const char* path = search.found.dlpi_name;
  if (archsim_loads_unused) return;
  if (!*path) {
    if (main_program_seen) return;
    main_program_seen = true;
    path = "/proc/self/exe";
  }
  const int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return;
  struct stat status;
  char* file = fstat(fd, &status) ? MAP_FAILED : mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
  close(fd);
  if (file == MAP_FAILED) return;
  const Elf64_Ehdr* header = (const Elf64_Ehdr*)file;
  if (header->e_shstrndx < header->e_shnum &&
      header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) <= (size_t)status.st_size)
    examine(&search.found, file, path);
  munmap(file, status.st_size);
}

// Every object's start-up code calls this profiling hook, if it exists, before its constructors. That is
// the one moment between dlopen mapping a library and the library registering its kernels.
EXPORTED void __gmon_start__(void) { redirect((uintptr_t)__builtin_return_address(0)); }

// A program built with -pg has a hook of its own.
__attribute__((constructor)) static void redirect_main_program(void) { redirect(0); }
