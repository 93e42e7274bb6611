#include "support/build_id.h"

#include <link.h>
#include <string.h>

#include "support/integers.h"

typedef struct {
  uintptr_t address;
  Bytes id;
} Search;

static bool holds(const struct dl_phdr_info *file, uintptr_t address) {
  for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum; segment++) {
    if (segment->p_type == PT_LOAD && address - (file->dlpi_addr + segment->p_vaddr) < segment->p_memsz) return true;
  }
  return false;
}

static void search_notes(const char *notes, size_t bytes, int64_t alignment, Bytes *id) {
  for (size_t offset = 0; offset + sizeof(ElfW(Nhdr)) <= bytes;) {
    const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + offset);
    size_t contents = offset + round_up((int64_t)sizeof(*note) + note->n_namesz, alignment);
    bool is_gnu = note->n_namesz == sizeof(ELF_NOTE_GNU) && !memcmp(note + 1, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU));
    if (is_gnu && note->n_type == NT_GNU_BUILD_ID) *id = (Bytes){.data = notes + contents, .size = note->n_descsz};
    offset = contents + round_up(note->n_descsz, alignment);
  }
}

static int search_file(struct dl_phdr_info *file, size_t size, void *state) {
  (void)size;
  Search *search = state;
  if (!holds(file, search->address)) return 0;
  for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum; segment++) {
    const char *start = (const char *)(file->dlpi_addr + segment->p_vaddr);  // NOLINT(performance-no-int-to-ptr)
    if (segment->p_type == PT_NOTE) search_notes(start, segment->p_memsz, segment->p_align == 8 ? 8 : 4, &search->id);
  }
  return 1;
}

Bytes build_id_of(void (*function)(void)) {
  Search search = {(uintptr_t)function, {.data = ""}};
  dl_iterate_phdr(search_file, &search);
  return search.id;
}
