// Reads labels and instructions, and turns each operand into a row. Only registers that are used get one.
#include <stdlib.h>
#include <string.h>

#include "runtime/emulator/lanes.h"
#include "runtime/emulator/opcodes.h"
#include "runtime/emulator/parser.h"
#include "support/integers.h"

enum { MAX_OPERAND_ROWS = 32, MAX_BRANCHES = 20000 };

static const RowInfo special_registers[] = {
    {ROW_THREAD, 32, 0, "%tid.x"},
    {ROW_THREAD_COUNT, 32, 0, "%ntid.x"},
    {ROW_BLOCK, 32, 0, "%ctaid.x"},
    {ROW_BLOCK_COUNT, 32, 0, "%nctaid.x"},
    {ROW_LANE, 32, 0, "%laneid"},
    {ROW_WARP, 32, 0, "%warpid"},
    {ROW_DYNAMIC_SHARED_BYTES, 32, 0, "%dynamic_smem_size"},
    {ROW_LITERAL, 32, 0, "%tid.y"},
    {ROW_LITERAL, 32, 0, "%tid.z"},
    {ROW_LITERAL, 32, 0, "%ctaid.y"},
    {ROW_LITERAL, 32, 0, "%ctaid.z"},
    {ROW_LITERAL, 32, 1, "%ntid.y"},
    {ROW_LITERAL, 32, 1, "%ntid.z"},
    {ROW_LITERAL, 32, 1, "%nctaid.y"},
    {ROW_LITERAL, 32, 1, "%nctaid.z"},
    {ROW_LITERAL, 32, WARP_LANES, "WARP_SZ"},
    {ROW_LANE_MASK, 32, WHEN_EQUAL, "%lanemask_eq"},
    {ROW_LANE_MASK, 32, WHEN_LESS, "%lanemask_lt"},
    {ROW_LANE_MASK, 32, WHEN_LESS | WHEN_EQUAL, "%lanemask_le"},
    {ROW_LANE_MASK, 32, WHEN_GREATER, "%lanemask_gt"},
    {ROW_LANE_MASK, 32, WHEN_GREATER | WHEN_EQUAL, "%lanemask_ge"},
};

typedef struct {
  int rows[MAX_OPERAND_ROWS];
  int count;
} RowList;

// An instruction while its operands are read.
typedef struct {
  Instruction instruction;
  RowList results, sources;
  int address_count;
} Draft;

typedef struct {
  const PtxOpcode *opcode;
  Instruction instruction;
} Decoded;

static int add_row(PtxParser *parser, RowInfo info) {
  LIST_PUSH(&parser->module->arena, &parser->kernel->rows, info);
  return parser->kernel->rows.count - 1;
}

static bool same_given_row(const void *stored, const void *sought) {
  const RowInfo *a = stored, *b = sought;
  return a->kind == b->kind && a->value == b->value;
}

static int given_row(PtxParser *parser, RowKind kind, uint64_t value) {
  RowInfo info = {kind, 64, value, NULL};
  uint64_t hash = hash_combine(kind, value);
  int *row = map_find(&parser->given_rows, hash, &info, same_given_row);
  if (!row) {
    row = NEW(&parser->scratch, int);
    *row = add_row(parser, info);
    map_insert(&parser->scratch, &parser->given_rows, hash, COPY_ARRAY(&parser->scratch, RowInfo, &info, 1),
               same_given_row, row);
  }
  return *row;
}

// Declares `%r7` on its first use, if the scope has `%r<N>` with N above 7.
static PtxSymbol *find_in_family(PtxParser *parser, PtxScope *scope, const char *name) {
  size_t length = strlen(name), stem_length = length;
  while (name[stem_length - 1] >= '0' && name[stem_length - 1] <= '9') stem_length--;
  char stem[PTX_MAX_TOKEN_BYTES + 1];
  memcpy(stem, name, stem_length);
  stem[stem_length] = '\0';
  const PtxSymbol *family = stem_length < length ? map_get_named(&scope->families, stem) : NULL;
  if (!family || strtoll(name + stem_length, NULL, 10) >= family->family_size) return NULL;
  PtxSymbol *member = NEW(&parser->scratch, PtxSymbol);
  member->register_bits = family->register_bits;
  map_put_named(&parser->scratch, &scope->names, arena_copy(&parser->scratch, name, length + 1, 1), member);
  return member;
}

static PtxSymbol *find_symbol(PtxParser *parser, const char *name) {
  PtxSymbol *symbol = NULL;
  for (PtxScope *scope = parser->scope; scope && !symbol; scope = scope->outer)
    if (!(symbol = map_get_named(&scope->names, name))) symbol = find_in_family(parser, scope, name);
  return symbol;
}

static int variable_row(PtxParser *parser, PtxVariable *variable) {
  if (variable->is_dynamic) {
    parser->dynamic_shared_alignment = max_of(parser->dynamic_shared_alignment, variable->alignment);
    return given_row(parser, ROW_DYNAMIC_SHARED_START, 0);
  }
  ptx_place_variable(parser, variable);
  return given_row(parser, ROW_LITERAL, variable->address);
}

static int row_named(PtxParser *parser, const char *name) {
  PtxSymbol *symbol = find_symbol(parser, name);
  if (symbol && symbol->variable) return variable_row(parser, symbol->variable);
  if (symbol) {
    if (symbol->row) return symbol->row;
    name = arena_copy(&parser->module->arena, name, strlen(name) + 1, 1);
    return symbol->row = add_row(parser, (RowInfo){ROW_REGISTER, symbol->register_bits, 0, name});
  }
  for (int i = 0; i < COUNT_OF(special_registers); i++)
    if (!strcmp(special_registers[i].name, name))
      return given_row(parser, special_registers[i].kind, special_registers[i].value);
  ptx_reject(&parser->lexer, "%s is not declared, or is a special register that is not emulated", name);
}

static int read_named_row(PtxParser *parser) {
  if (!ptx_at_name(&parser->lexer)) ptx_reject_token(&parser->lexer, "an operand");
  int row = row_named(parser, parser->lexer.token);
  ptx_advance(&parser->lexer);
  return row;
}

static int read_register(PtxParser *parser) {
  int row = read_named_row(parser);
  if (parser->kernel->rows.items[row].kind != ROW_REGISTER) ptx_reject(&parser->lexer, "expected a register");
  return row;
}

uint64_t ptx_number_as(PtxNumber number, PtxType type) {
  if (type.kind != PTX_FLOAT) return number.bits;
  if (number.float_bits == 64 && type.bits == 32) return bits_of_f32((float)f64_of_bits(number.bits));
  if (number.float_bits == 32 && type.bits == 64) return bits_of_f64(f32_of_bits(number.bits));
  return number.bits;
}

static void push_row(PtxParser *parser, RowList *list, int row) {
  if (list->count == MAX_OPERAND_ROWS) ptx_reject(&parser->lexer, "too many operands");
  list->rows[list->count++] = row;
}

static void read_result(PtxParser *parser, Draft *draft) {
  push_row(parser, &draft->results, ptx_accept(&parser->lexer, "_") ? SINK_ROW : read_register(parser));
}

static int64_t read_offset(PtxLexer *lexer) {
  return ptx_accept(lexer, "+") || ptx_at(lexer, "-") ? (int64_t)ptx_read_number(lexer).bits : 0;
}

static void read_source(PtxParser *parser, Draft *draft) {
  const Instruction *instruction = &draft->instruction;
  int row;
  if (ptx_at_number(&parser->lexer)) {
    PtxType type = instruction->types[max_of(instruction->type_count - 1, 0)];
    uint64_t bits = ptx_number_as(ptx_read_number(&parser->lexer), type);
    row = given_row(parser, ROW_LITERAL, type.kind == PTX_PREDICATE && instruction->compute ? bits != 0 : bits);
  } else {
    row = read_named_row(parser);
    RowInfo info = parser->kernel->rows.items[row];
    bool is_variable = info.kind == ROW_LITERAL || info.kind == ROW_DYNAMIC_SHARED_START;
    if (is_variable) row = given_row(parser, info.kind, info.value + read_offset(&parser->lexer));
  }
  push_row(parser, &draft->sources, row);
}

static void read_vector(PtxParser *parser, Draft *draft, void (*read_element)(PtxParser *, Draft *)) {
  bool has_braces = ptx_accept(&parser->lexer, "{");
  do read_element(parser, draft);
  while (has_braces && ptx_accept(&parser->lexer, ","));
  if (has_braces) ptx_expect(&parser->lexer, "}");
}

static void read_address(PtxParser *parser, Draft *draft) {
  PtxLexer *lexer = &parser->lexer;
  ptx_expect(lexer, "[");
  read_source(parser, draft);
  draft->instruction.offsets[draft->address_count++] = read_offset(lexer);
  ptx_expect(lexer, "]");
}

static void read_branch_target(PtxParser *parser) {
  const char *label = ptx_read_name(&parser->lexer, &parser->scratch);
  LIST_PUSH(&parser->scratch, &parser->branches,
            (PendingBranch){label, parser->scope, parser->kernel->instructions.count});
}

static void read_operand(PtxParser *parser, Draft *draft, char letter) {
  PtxLexer *lexer = &parser->lexer;
  if (letter == 'p' && ptx_accept(lexer, "!")) draft->instruction.flags |= FLAG_NEGATE_LAST;
  if (letter == 'n' && !ptx_at_number(lexer)) ptx_reject_token(lexer, "a number");
  switch (letter) {
    case 'd':
    case 'q': read_result(parser, draft); break;
    case 'D': read_vector(parser, draft, read_result); break;
    case 'S': read_vector(parser, draft, read_source); break;
    case 'a': read_address(parser, draft); break;
    case 'l': read_branch_target(parser); break;
    default: read_source(parser, draft);
  }
  if (letter == 'q' && ptx_accept(lexer, "|")) read_result(parser, draft);
}

static void read_operands(PtxParser *parser, Draft *draft, const char *letters) {
  bool is_optional = false;
  for (const char *letter = letters; *letter && !(is_optional && ptx_at(&parser->lexer, ";")); letter++) {
    if (*letter == '?') {
      is_optional = true;
      continue;
    }
    if (letter != letters) ptx_expect(&parser->lexer, ",");
    read_operand(parser, draft, *letter);
  }
}

static const Decoded *decode(PtxParser *parser, const char *mnemonic, int line) {
  Decoded *decoded = map_get_named(&parser->mnemonics, mnemonic);
  if (decoded) return decoded;
  decoded = NEW(&parser->scratch, Decoded);
  decoded->opcode = ptx_decode_mnemonic(mnemonic, &decoded->instruction);
  if (!decoded->opcode) {
    parser->lexer.line = line;
    ptx_reject(&parser->lexer, "the instruction %s is not emulated", mnemonic);
  }
  map_put_named(&parser->scratch, &parser->mnemonics, mnemonic, decoded);
  return decoded;
}

static void store_operands(Arena *arena, Draft *draft) {
  int source_slots = (int)max_of(draft->sources.count, MIN_SOURCE_SLOTS);
  int *rows = NEW_ARRAY(arena, int, source_slots + draft->results.count);
  draft->instruction.sources = memcpy(rows, draft->sources.rows, draft->sources.count * sizeof(int));
  draft->instruction.results = memcpy(rows + source_slots, draft->results.rows, draft->results.count * sizeof(int));
  draft->instruction.source_count = draft->sources.count;
  draft->instruction.result_count = draft->results.count;
}

static void read_label(PtxParser *parser, const char *name) {
  PtxLexer *lexer = &parser->lexer;
  if (map_get_named(&parser->scope->labels, name)) ptx_reject(lexer, "%s is declared twice", name);
  PtxSymbol *label = NEW(&parser->scratch, PtxSymbol);
  map_put_named(&parser->scratch, &parser->scope->labels, name, label);
  label->instruction = parser->kernel->instructions.count;
  if (!ptx_accept(lexer, ".branchtargets")) return;
  do LIST_PUSH(&parser->scratch, &label->choices, ptx_read_name(lexer, &parser->scratch));
  while (ptx_accept(lexer, ","));
  ptx_expect(lexer, ";");
}

void ptx_read_statement(PtxParser *parser) {
  PtxLexer *lexer = &parser->lexer;
  PtxKernel *kernel = parser->kernel;
  bool has_guard = ptx_accept(lexer, "@"), is_guard_negated = has_guard && ptx_accept(lexer, "!");
  int guard = has_guard ? read_register(parser) : ZERO_ROW, line = lexer->line;
  if (!ptx_at_name(lexer)) ptx_reject_token(lexer, "an instruction");
  const char *word = ptx_read_name(lexer, &parser->scratch);
  if (!has_guard && ptx_accept(lexer, ":")) {
    read_label(parser, word);
    return;
  }

  const Decoded *decoded = decode(parser, word, line);
  Draft draft = {.instruction = decoded->instruction};
  draft.instruction.guard = guard;
  draft.instruction.is_guard_negated = is_guard_negated;
  draft.instruction.line = line;
  read_operands(parser, &draft, decoded->opcode->operands);
  store_operands(&parser->module->arena, &draft);
  const char *problem = decoded->opcode->prepare ? decoded->opcode->prepare(&draft.instruction, kernel) : NULL;
  if (problem) ptx_reject(lexer, "%s: %s", word, problem);
  ptx_expect(lexer, ";");
  kernel->has_compare_and_swap |= strstr(word, ".cas") != NULL;
  LIST_PUSH(&parser->module->arena, &kernel->instructions, draft.instruction);
}

static const PtxSymbol *find_label(PtxParser *parser, const PtxScope *scope, const char *name) {
  for (; scope; scope = scope->outer) {
    const PtxSymbol *label = map_get_named(&scope->labels, name);
    if (label) return label;
  }
  ptx_reject(&parser->lexer, "there is no label %s", name);
}

// Ordering the blocks takes stack in proportion to the ways out of them.
static void count_branches(PtxParser *parser, int *count, int more) {
  if ((*count += more) > MAX_BRANCHES) ptx_reject(&parser->lexer, "over %d branches in a kernel", MAX_BRANCHES);
}

void ptx_finish_code(PtxParser *parser) {
  static const int no_sources[MIN_SOURCE_SLOTS];
  Arena *arena = &parser->module->arena;
  int line = parser->lexer.line, branch_count = 0;
  FOR_EACH (instruction, parser->kernel->instructions) {
    parser->lexer.line = instruction.line;
    count_branches(parser, &branch_count, instruction.flow == FLOW_EXIT);
  }
  LIST_PUSH(arena, &parser->kernel->instructions,
            (Instruction){.flow = FLOW_EXIT, .sources = no_sources, .line = line});
  FOR_EACH (pending, parser->branches) {
    Instruction *branch = &parser->kernel->instructions.items[pending.instruction];
    parser->lexer.line = branch->line;
    const PtxSymbol *label = find_label(parser, pending.scope, pending.label);
    branch->target_count = (int)max_of(label->choices.count, 1);
    count_branches(parser, &branch_count, branch->target_count);
    branch->targets = NEW_ARRAY(arena, int, branch->target_count);
    branch->targets[0] = label->instruction;
    FOR_EACH (choice, label->choices)
      branch->targets[choice_index] = find_label(parser, pending.scope, choice)->instruction;
  }
  parser->lexer.line = line;
}
