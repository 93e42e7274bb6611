// Reads a module's directives, variables and kernels, and the scopes within a kernel.
#include "runtime/emulator/module.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/emulator/opcodes.h"
#include "runtime/emulator/parser.h"
#include "support/integers.h"

enum { MAX_LOCAL_BYTES = 512 << 10, MAX_PARAMETER_BYTES = 32764, MAX_VARIABLE_BYTES = 64 << 20, MAX_SCOPE_DEPTH = 64 };

static PtxSymbol *declare(PtxParser *parser, Map *names, const char *name) {
  if (map_get_named(names, name)) ptx_reject(&parser->lexer, "%s is declared twice", name);
  PtxSymbol *symbol = NEW(&parser->scratch, PtxSymbol);
  map_put_named(&parser->scratch, names, name, symbol);
  return symbol;
}

static PtxType read_type(PtxLexer *lexer) {
  const PtxType *type = *lexer->token == '.' ? ptx_type_named(lexer->token + 1) : NULL;
  if (!type) ptx_reject_token(lexer, "a scalar type");
  ptx_advance(lexer);
  return *type;
}

static void read_registers(PtxParser *parser) {
  PtxLexer *lexer = &parser->lexer;
  PtxType type = read_type(lexer);
  do {
    const char *name = ptx_read_name(lexer, &parser->scratch);
    bool is_family = ptx_accept(lexer, "<");
    PtxSymbol *symbol = declare(parser, is_family ? &parser->scope->families : &parser->scope->names, name);
    symbol->register_bits = type.bits * type.count;
    if (!is_family) continue;
    symbol->family_size = (int)ptx_read_count(lexer, INT_MAX);
    ptx_expect(lexer, ">");
  } while (ptx_accept(lexer, ","));
  ptx_expect(lexer, ";");
}

void ptx_place_variable(PtxParser *parser, PtxVariable *variable) {
  PtxKernel *kernel = parser->kernel;
  if (variable->space >= SPACE_GLOBAL || variable->placed_in == kernel) return;
  int *used = &kernel->parameter_bytes, limit = MAX_PARAMETER_BYTES;
  if (variable->space == SPACE_SHARED) used = &kernel->static_shared_bytes, limit = DEFAULT_SHARED_BYTES;
  if (variable->space == SPACE_LOCAL) used = &kernel->local_bytes, limit = MAX_LOCAL_BYTES;
  int64_t start = round_up(*used, variable->alignment);
  if (start + variable->bytes > limit)
    ptx_reject(&parser->lexer, "the kernel's %s variables take more than %d bytes", space_name(variable->space), limit);
  variable->placed_in = kernel;
  variable->address = start;
  *used = (int)(start + variable->bytes);
}

// Elements that an initialiser leaves out are zero, and so is all of a variable that has none.
static void allocate_variable(PtxParser *parser, PtxVariable *variable, PtxType type) {
  PtxLexer *lexer = &parser->lexer;
  PtxModule *module = parser->module;
  if ((parser->variable_bytes += variable->bytes) > MAX_VARIABLE_BYTES)
    ptx_reject(lexer, "the module's variables take more than %d bytes", MAX_VARIABLE_BYTES);
  LIST_PUSH(&module->arena, &module->variables, 0);
  variable->address = global_memory_allocate(parser->memory, variable->bytes);
  if (!variable->address) longjmp(parser->on_exhaustion, 1);
  module->variables.items[module->variables.count - 1] = variable->address;
  Region *region = global_memory_region(parser->memory, variable->address);
  region_set_written(region, 0, variable->bytes, true);
  region->is_read_only = variable->space == SPACE_CONST;
  if (!ptx_accept(lexer, "=")) return;

  bool is_list = ptx_accept(lexer, "{");
  int64_t offset = 0, size = ptx_type_bytes(type);
  do {
    if (offset + size > variable->bytes) ptx_reject(lexer, "the initialiser is longer than its variable");
    uint64_t bits = ptx_number_as(ptx_read_number(lexer), type);
    memcpy(region->data + offset, &bits, size);
    offset += size;
  } while (is_list && ptx_accept(lexer, ","));
  if (is_list) ptx_expect(lexer, "}");
}

// What a pointer parameter promises about its target, as in `.ptr .global .align 16`, changes nothing here.
static void skip_pointer_attributes(PtxLexer *lexer) {
  while (*lexer->token == '.' || ptx_at_number(lexer)) ptx_advance(lexer);
}

static PtxVariable *read_variable(PtxParser *parser, Space space) {
  PtxLexer *lexer = &parser->lexer;
  PtxVariable *variable = NEW(&parser->scratch, PtxVariable);
  int64_t alignment = ptx_accept(lexer, ".align") ? ptx_read_count(lexer, 1 << 16) : 0;
  PtxType type = read_type(lexer);
  if (space == SPACE_PARAM) skip_pointer_attributes(lexer);
  *variable = (PtxVariable){.space = space, .bytes = max_of(ptx_type_bytes(type), 1)};
  variable->alignment = max_of(alignment, variable->bytes);
  declare(parser, &parser->scope->names, ptx_read_name(lexer, &parser->scratch))->variable = variable;
  while (ptx_accept(lexer, "[")) {
    variable->is_dynamic = space == SPACE_SHARED && ptx_at(lexer, "]");
    if (!variable->is_dynamic) variable->bytes *= ptx_read_count(lexer, INT_MAX / max_of(variable->bytes, 1));
    ptx_expect(lexer, "]");
  }
  if (space >= SPACE_GLOBAL) allocate_variable(parser, variable, type);
  return variable;
}

static bool accept_variable(PtxParser *parser) {
  PtxLexer *lexer = &parser->lexer;
  for (Space space = SPACE_SHARED; space <= SPACE_CONST; space++) {
    if (space == SPACE_PARAM || *lexer->token != '.' || strcmp(lexer->token + 1, space_name(space)) != 0) continue;
    ptx_advance(lexer);
    read_variable(parser, space);
    ptx_expect(lexer, ";");
    return true;
  }
  return false;
}

static void skip_past(PtxLexer *lexer, const char *closing) {
  while (*lexer->token && !ptx_at(lexer, closing)) ptx_advance(lexer);
  ptx_expect(lexer, closing);
}

static bool accept_annotation(PtxLexer *lexer) {
  if (ptx_at(lexer, ".loc") || ptx_at(lexer, ".file")) {
    ptx_skip_line(lexer);
  } else if (ptx_at(lexer, ".pragma")) {
    skip_past(lexer, ";");
  } else if (ptx_at(lexer, ".section")) {
    skip_past(lexer, "}");
  } else {
    return false;
  }
  return true;
}

static void open_scope(PtxParser *parser) {
  PtxScope *scope = NEW(&parser->scratch, PtxScope);
  *scope = (PtxScope){.outer = parser->scope, .depth = parser->scope ? parser->scope->depth + 1 : 0};
  if (scope->depth > MAX_SCOPE_DEPTH) ptx_reject(&parser->lexer, "scopes are nested over %d deep", MAX_SCOPE_DEPTH);
  parser->scope = scope;
}

static void read_body(PtxParser *parser) {
  PtxLexer *lexer = &parser->lexer;
  const PtxScope *outside = parser->scope;
  if (!ptx_at(lexer, "{")) ptx_reject_token(lexer, "a kernel's body");
  do {
    if (ptx_accept(lexer, "{")) {
      open_scope(parser);
    } else if (ptx_accept(lexer, "}")) {
      parser->scope = parser->scope->outer;
    } else if (ptx_accept(lexer, ".reg")) {
      read_registers(parser);
    } else if (!accept_variable(parser) && !accept_annotation(lexer)) {
      ptx_read_statement(parser);
    }
  } while (parser->scope != outside);
}

static void read_parameters(PtxParser *parser) {
  PtxLexer *lexer = &parser->lexer;
  if (!ptx_accept(lexer, "(") || ptx_accept(lexer, ")")) return;
  do {
    ptx_expect(lexer, ".param");
    PtxVariable *variable = read_variable(parser, SPACE_PARAM);
    ptx_place_variable(parser, variable);
    if (variable->bytes > (int64_t)sizeof(uint64_t)) ptx_reject(lexer, "a parameter of over 64 bits is not emulated");
    LIST_PUSH(&parser->module->arena, &parser->kernel->parameters,
              (KernelParameter){(int)variable->address, (int)variable->bytes});
  } while (ptx_accept(lexer, ","));
  ptx_expect(lexer, ")");
}

static int64_t read_thread_count(PtxLexer *lexer) {
  int64_t count = 1;
  do count = saturating_multiply(count, ptx_read_count(lexer, INT_MAX));
  while (ptx_accept(lexer, ","));
  return count;
}

static void read_tuning(PtxLexer *lexer, PtxKernel *kernel) {
  for (;;) {
    if (ptx_accept(lexer, ".maxntid")) {
      kernel->max_threads = read_thread_count(lexer);
    } else if (ptx_accept(lexer, ".reqntid")) {
      kernel->required_threads = read_thread_count(lexer);
    } else if (ptx_accept(lexer, ".minnctapersm") || ptx_accept(lexer, ".maxnreg")) {
      ptx_read_count(lexer, INT_MAX);
    } else if (!accept_annotation(lexer)) {
      return;
    }
  }
}

static void read_kernel(PtxParser *parser) {
  Arena *arena = &parser->module->arena;
  PtxKernel *kernel = parser->kernel = NEW(arena, PtxKernel);
  kernel->name = ptx_read_name(&parser->lexer, arena);
  if (map_get_named(&parser->module->kernels, kernel->name))
    ptx_reject(&parser->lexer, "%s is declared twice", kernel->name);
  map_put_named(arena, &parser->module->kernels, kernel->name, kernel);
  LIST_PUSH(arena, &kernel->rows, (RowInfo){.kind = ROW_LITERAL, .bits = 64});
  LIST_PUSH(arena, &kernel->rows, (RowInfo){.kind = ROW_REGISTER, .name = "_"});
  parser->given_rows = (Map){0};
  parser->branches.count = 0;
  parser->dynamic_shared_alignment = 1;

  open_scope(parser);
  read_parameters(parser);
  read_tuning(&parser->lexer, kernel);
  read_body(parser);
  parser->scope = parser->scope->outer;
  ptx_finish_code(parser);
  kernel->static_shared_bytes = (int)round_up(kernel->static_shared_bytes, parser->dynamic_shared_alignment);
  ptx_order_instructions(&parser->scratch, kernel);
}

static void read_target(PtxParser *parser) {
  PtxLexer *lexer = &parser->lexer;
  do {
    const char *name = ptx_read_name(lexer, &parser->scratch);
    if (!strncmp(name, "sm_", 3) && strtol(name + 3, NULL, 10) > parser->architecture)
      ptx_reject(lexer, "the code is for %s, and the device is sm_%d", name, parser->architecture);
  } while (ptx_accept(lexer, ","));
}

static void read_module(PtxParser *parser) {
  PtxLexer *lexer = &parser->lexer;
  open_scope(parser);
  ptx_advance(lexer);
  ptx_expect(lexer, ".version");
  ptx_read_number(lexer);
  ptx_expect(lexer, ".target");
  read_target(parser);
  ptx_expect(lexer, ".address_size");
  ptx_expect(lexer, "64");
  while (*lexer->token) {
    if (ptx_accept(lexer, ".visible") || ptx_accept(lexer, ".weak") || ptx_accept(lexer, ".extern")) continue;
    if (ptx_at(lexer, ".func")) ptx_reject(lexer, "functions are not emulated: inline every call");
    if (ptx_accept(lexer, ".entry")) {
      read_kernel(parser);
    } else if (!accept_variable(parser) && !accept_annotation(lexer)) {
      ptx_reject_token(lexer, "a kernel or a variable");
    }
  }
}

static bool try_reading(PtxParser *parser) {
  parser->scratch.on_exhaustion = parser->module->arena.on_exhaustion = &parser->on_exhaustion;
  if (setjmp(parser->on_exhaustion)) return failure_out_of_memory(parser->lexer.failure, 0, "a PTX module");
  if (setjmp(parser->lexer.on_error)) return false;
  read_module(parser);
  return true;
}

PtxModule *ptx_module_create(const char *text, int architecture, GlobalMemory *memory, Failure *failure) {
  PtxModule *module = calloc(1, sizeof(PtxModule));
  if (!module) return failure_out_of_memory(failure, 0, "a PTX module"), NULL;
  PtxParser parser = {.lexer = {.next = text, .line = 1, .failure = failure},
                      .module = module,
                      .memory = memory,
                      .architecture = architecture};
  bool is_read = try_reading(&parser);
  arena_release(&parser.scratch);
  module->arena.on_exhaustion = NULL;
  if (is_read) return module;
  ptx_module_destroy(module, memory);
  return NULL;
}

void ptx_module_destroy(PtxModule *module, GlobalMemory *memory) {
  if (!module) return;
  FOR_EACH (address, module->variables) global_memory_free(memory, address);
  arena_release(&module->arena);
  free(module);
}
