#include "api/library_file.h"

#include <elf.h>
#include <string.h>

#include "runtime/standalone/image.h"
#include "support/integers.h"

#ifdef __aarch64__
enum { HOST_MACHINE = EM_AARCH64 };
#else
enum { HOST_MACHINE = EM_X86_64 };
#endif

typedef struct {
  int count;
  unsigned format;
  Bytes prefix;
} Models;

bool is_elf(Bytes file) { return file.size >= SELFMAG && !memcmp(file.data, ELFMAG, SELFMAG); }

static bool take_part(Bytes whole, uint64_t offset, uint64_t size, Bytes *part) {
  if (offset > whole.size || size > whole.size - offset) return false;
  *part = (Bytes){.data = (const char *)whole.data + offset, .size = size};
  return true;
}

static bool read_part(Bytes whole, uint64_t offset, void *target, size_t size) {
  Bytes part;
  return take_part(whole, offset, size, &part) && memcpy(target, part.data, size);
}

static void find_models(Bytes notes, int alignment, Models *models) {
  Elf64_Nhdr note;
  for (int64_t offset = 0; read_part(notes, offset, &note, sizeof(note));) {
    int64_t start = offset + (int64_t)sizeof(note), middle = round_up(start + note.n_namesz, alignment);
    Bytes owner, contents;
    if (!take_part(notes, start, note.n_namesz, &owner) || !take_part(notes, middle, note.n_descsz, &contents)) return;
    if (owner.size == sizeof(STANDALONE_NOTE_OWNER) && !memcmp(owner.data, STANDALONE_NOTE_OWNER, owner.size))
      *models = (Models){models->count + 1, note.n_type, contents};
    offset = round_up(middle + note.n_descsz, alignment);
  }
}

static const char *machine_name(int machine) {
  return machine == EM_X86_64 ? "x86-64" : machine == EM_AARCH64 ? "AArch64" : "another architecture";
}

// Returns what is wrong, or NULL.
static const char *examine(Arena *arena, Bytes file, Models *models) {
  static const char cut_short[] = "it is cut short";
  Elf64_Ehdr header;
  if (!read_part(file, 0, &header, sizeof(header))) return cut_short;
  if (header.e_machine != HOST_MACHINE || header.e_ident[EI_CLASS] != ELFCLASS64) {
    return arena_format(arena, "it is for %s, and this machine is %s", machine_name(header.e_machine),
                        machine_name(HOST_MACHINE));
  }
  if (header.e_type != ET_DYN) return "it is not a shared library";
  for (int i = 0; i < header.e_phnum; i++) {
    Elf64_Phdr segment;
    Bytes contents;
    if (!read_part(file, header.e_phoff + i * sizeof(segment), &segment, sizeof(segment)) ||
        !take_part(file, segment.p_offset, segment.p_filesz, &contents)) {
      return cut_short;
    }
    if (segment.p_type == PT_NOTE) find_models(contents, segment.p_align == 8 ? 8 : 4, models);
  }
  if (!models->count) return "it is not a model that tegula compiled";
  if (models->count > 1) return arena_format(arena, "expected one model in it, found %d", models->count);
  if (models->format == TEGULA_STANDALONE_FORMAT) return NULL;
  return arena_format(arena, "expected format version %d, found %u: use a newer tegula, or compile the model again",
                      TEGULA_STANDALONE_FORMAT, models->format);
}

const char *library_file_prefix(Context *context, const char *path, Bytes file) {
  Models models = {0};
  const char *fault = examine(&context->arena, file, &models);
  if (!fault) return arena_format(&context->arena, "%.*s", (int)models.prefix.size, (const char *)models.prefix.data);
  error_at(context, NULL, "cannot load \"%s\": %s", path, fault);
  return NULL;
}
